/*
 * Calibration: the share of a query's k nearest rows that lie beyond its first n cells, measured
 * on trial queries, and from that the n which a wanted recall needs. Both structures are stored.
 */
#ifndef KB_PROFILE_H
#define KB_PROFILE_H

#include <stdint.h>

#define KB_PROFILE_KS 4
#define KB_PROFILE_STEPS 64

/* Trials that make a profile. */
#define KB_PROFILE_TRIALS 320

typedef struct KbProfile
{
	uint32_t cells; /* in the index when it was measured; 0 if it has not been */
	uint32_t unused;
	double radius[KB_PROFILE_KS];     /* the mean distance to the k-th nearest row */
	double far_radius[KB_PROFILE_KS]; /* and the greatest */
	float missed[KB_PROFILE_KS][KB_PROFILE_STEPS];
} KbProfile;

/* The trials so far. Starts as zeros. */
typedef struct KbTrials
{
	uint32_t count;
	uint32_t deepest; /* the furthest cell in which a trial found one of its ten nearest */
	double cells;     /* summed over the trials */
	uint32_t useful[KB_PROFILE_KS];
	double radius[KB_PROFILE_KS];
	double far_radius[KB_PROFILE_KS];
	float missed[KB_PROFILE_KS][KB_PROFILE_STEPS];
	float squares[KB_PROFILE_KS][KB_PROFILE_STEPS];
} KbTrials;

/* How many neighbours the next trial should find. */
extern int kb_trial_k(const KbTrials *trials);

/* Its neighbours, nearest first: each one's distance and the number, from 1, of its cell. */
extern void kb_trial_add(KbTrials *trials, const double *distance, const uint32_t *rank, int found,
						 uint32_t cells);

extern void kb_profile_make(const KbTrials *trials, KbProfile *profile);

/* The cells, of an index that now has `cells`, to read so as to miss this share of k rows. */
extern double kb_profile_cells(const KbProfile *profile, double k, double missed, uint32_t cells);

/* About how many rows lie within this radius of a stored row. 0 if that is not known. */
extern double kb_profile_rows(const KbProfile *profile, double radius);

/* The fewest rows that any trial found within this radius, judging by the profile's ks. */
extern double kb_profile_least_rows(const KbProfile *profile, double radius);

#endif
