/*
 * Calibration: on trial queries, the share of the k nearest rows that a search misses if it stops
 * at each depth, and from that the depth which a wanted recall needs. Both structures are stored.
 */
#ifndef KB_CORE_SEARCH_RECALL_CURVE_H
#define KB_CORE_SEARCH_RECALL_CURVE_H

#include <math.h>
#include <stdint.h>

#include "core/math/distance.h"

#define KB_CURVE_KS 4
#define KB_CURVE_STEPS 64

/* Trials that make a profile. */
#define KB_CALIBRATION_QUERIES 320

/* Two measures of how deep into the cells, taken nearest first, a search has gone. */
typedef enum KbDepth
{
	KB_RANK,              /* the count of cells; for planning */
	KB_TERMINATION_SCORE, /* for stopping */
	KB_DEPTHS
} KbDepth;

/* A cell as a search meets it. */
typedef struct KbCellVisit
{
	uint32_t rank;   /* from 1 */
	double distance; /* from the query to its centre */
	double nearest;  /* and to the first cell's */
} KbCellVisit;

typedef struct KbRecallCurve
{
	uint32_t cells; /* in the index when it was measured; 0 if it has not been */
	uint32_t unused;
	double radius[KB_CURVE_KS]; /* the mean distance to the k-th nearest row */
	double widest[KB_CURVE_KS]; /* and the greatest */
	float missed[KB_DEPTHS][KB_CURVE_KS][KB_CURVE_STEPS];
} KbRecallCurve;

/* The trials so far. Starts as zeros. */
typedef struct KbCalibration
{
	uint32_t count;
	uint32_t deepest; /* the greatest rank at which a trial found one of its ten nearest */
	double cells;     /* summed over the trials */
	uint32_t useful[KB_CURVE_KS];
	double radius[KB_CURVE_KS];
	double widest[KB_CURVE_KS];
	float missed[KB_DEPTHS][KB_CURVE_KS][KB_CURVE_STEPS];
	float squares[KB_DEPTHS][KB_CURVE_KS][KB_CURVE_STEPS];
} KbCalibration;

/*
 * How unlikely a cell is to hold a row within `radius`, the k-th distance so far. It grows with
 * the cell's rank, and with how much further its centre is than the first, in squared radii; so
 * a query with close neighbours stops early, and one unlike the rows goes on.
 */
extern double kb_termination_score(KbMetric metric, int dims, KbCellVisit stop, double radius);

/* How many neighbours the next trial should find. */
extern int kb_calibration_k(const KbCalibration *calibration);

/* Its neighbours, nearest first: each one's distance and cell. */
extern void kb_calibration_add(KbCalibration *calibration, KbMetric metric, int dims,
							   const double *distance, const KbCellVisit *stop, int found,
							   uint32_t cells);

extern void kb_curve_make(const KbCalibration *calibration, KbRecallCurve *curve);

/* The depth, in an index that now has `cells`, at which this share of k rows is missed. */
extern double kb_curve_depth(const KbRecallCurve *curve, KbDepth depth, double k, double missed,
							 uint32_t cells);

/* The same as a count of cells. */
static inline double
kb_curve_cells(const KbRecallCurve *curve, double k, double missed, uint32_t cells)
{
	return fmin(ceil(kb_curve_depth(curve, KB_RANK, k, missed, cells)), cells);
}

/*
 * The profile says nothing of a query whose k-th nearest row is further off than any trial's.
 * This is the share of all cells that such a query must read, as if on noise; 0 for the others.
 */
extern double kb_curve_ood_share(const KbRecallCurve *curve, double k, double radius,
								 double missed);

/* About how many rows lie within this radius of a stored row. 0 if that is not known. */
extern double kb_curve_rows(const KbRecallCurve *curve, double radius);

#endif
