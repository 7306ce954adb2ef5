/*
 * The recall curve: on calibration queries, the share of the k nearest rows that a search misses if
 * it stops at each depth, and from that the depth which a wanted recall needs. Both structures are
 * stored.
 */
#ifndef KB_CORE_SEARCH_RECALL_CURVE_H
#define KB_CORE_SEARCH_RECALL_CURVE_H

#include <math.h>
#include <stdint.h>

#include "core/math/distance.h"

#define KB_CURVE_KS 4
#define KB_CURVE_STEPS 64

/* The queries that make a curve. */
#define KB_CALIBRATION_QUERIES 384

/* Recall must hold for each kind of query by itself. They take turns. */
typedef enum KbQueryKind
{
	KB_STORED_ROW,
	KB_CROSSOVER, /* of two rows: out of distribution */
	KB_QUERY_KINDS
} KbQueryKind;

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
	double distance; /* from the query to its centroid */
	double nearest;  /* and to the first cell's */
} KbCellVisit;

/* What a query's k-th distance is compared with, to tell one that is unlike the rows. */
typedef union KbRadiusNorms
{
	double widest[KB_CURVE_KS];  /* the greatest of any calibration query */
	double product[KB_CURVE_KS]; /* inner products: the mean for stored rows scaled to length 1 */
} KbRadiusNorms;

/* What the curve needs to know of a query. */
typedef struct KbCurveQuery
{
	KbMetric metric;
	int dims;
	double length; /* only for inner products */
} KbCurveQuery;

typedef struct KbRecallCurve
{
	uint32_t cells; /* in the index when it was measured; 0 if it has not been */
	uint32_t unused;
	double radius[KB_CURVE_KS]; /* the mean distance to the k-th nearest row */
	KbRadiusNorms norms;
	float missed[KB_DEPTHS][KB_CURVE_KS][KB_CURVE_STEPS];
} KbRecallCurve;

/* The queries so far. Starts as zeros. */
typedef struct KbCalibration
{
	uint32_t count;
	uint32_t deepest; /* the greatest rank at which a query found one of its ten nearest */
	double cells;     /* summed over the queries */
	uint32_t useful[KB_QUERY_KINDS][KB_CURVE_KS];
	double radius[KB_CURVE_KS]; /* of stored rows */
	KbRadiusNorms norms;

	/* Sums of the shares missed: by rank, and by termination score with their squares. */
	float by_rank[KB_CURVE_KS][KB_CURVE_STEPS];
	float by_score[KB_QUERY_KINDS][KB_CURVE_KS][KB_CURVE_STEPS];
	float squares[KB_QUERY_KINDS][KB_CURVE_KS][KB_CURVE_STEPS];
} KbCalibration;

/*
 * The early-termination score: how unlikely a cell is to hold a row within `radius`, the k-th
 * distance so far. It grows with the cell's rank, and with how much further its centroid is than
 * the first, in squared radii; so a query with close neighbours stops early, and one unlike the
 * rows goes on.
 */
extern double kb_termination_score(KbCurveQuery query, KbCellVisit visit, double radius);

/* The kind of a series' query of this number, and how many neighbours it should find. */
extern KbQueryKind kb_calibration_kind(uint32_t number);
extern int kb_calibration_k(uint32_t number);

/* Adds a query's neighbours, nearest first: each one's distance and cell. */
extern void kb_calibration_add(KbCalibration *calibration, KbQueryKind kind, KbCurveQuery query,
							   const double *distance, const KbCellVisit *visit, int found,
							   uint32_t cells);

extern void kb_curve_make(const KbCalibration *calibration, KbRecallCurve *curve);

/* Raises the curve where the queries of an unfinished series miss significantly more. */
extern void kb_curve_raise(const KbCalibration *calibration, KbRecallCurve *curve);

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
 * The curve says nothing of a query whose k-th nearest row is further off than any calibration
 * query's. This is the share of all cells that such a query must read, as if on noise; 0 for the
 * others.
 */
extern double kb_curve_ood_share(const KbRecallCurve *curve, KbCurveQuery query, double k,
								 double radius, double missed);

/*
 * A query's k-th distance over that of the average stored row, to the power 1.5, from 1 to 2.
 * Queries unlike the rows, such as questions among passages, have their neighbours in deeper cells
 * by about this factor. For inner products it is the plain inverse ratio, between queries of
 * length 1.
 */
extern double kb_curve_radius_ratio(const KbRecallCurve *curve, KbCurveQuery query, double k,
									double radius);

/* About how many rows lie within this radius of a stored row. 0 if that is not known. */
extern double kb_curve_rows(const KbRecallCurve *curve, double radius);

#endif
