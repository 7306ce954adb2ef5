/* Calibration of a vote's shares, and the measures of a model's predictions. */
#ifndef KB_CORE_LEARN_METRICS_H
#define KB_CORE_LEARN_METRICS_H

#include "core/math/rowset.h"
#include "core/search/neighbor.h"

/* A probability is (1 - smoothing) * share^power / (their sum) + smoothing / classes. */
typedef struct KbCalibration
{
	double power;
	double smoothing;
	int classes;
} KbCalibration;

#define KB_UNCALIBRATED ((KbCalibration){1, 0, 0})

/* The probability of a class that got no vote. */
static inline double
kb_least_probability(KbCalibration calibration)
{
	return calibration.classes > 0 ? calibration.smoothing / calibration.classes : 0;
}

/* Turns a tally's shares into probabilities. Their order stays. */
extern void kb_calibrate(KbCalibration calibration, KbNeighbor *tally, int count);

/* A held-out row's vote: the tally of classes, or one entry whose value is the predicted target. */
typedef struct KbHeldOutVote
{
	int row;
	double actual;
	double weight; /* over all the votes these add up to 1 */
	KbNeighbor *tally;
	int count;
} KbHeldOutVote;

/* Minimises the log loss. */
extern KbCalibration kb_fit_calibration(const KbAllocator *allocator, const KbHeldOutVote *votes,
										int count, int classes);

/* Collects probabilities for the area under the ROC curve. */
typedef struct KbRoc
{
	KbRowSet *scores; /* a point is a class and its probability; the value, whether it was right */
} KbRoc;

extern KbRoc kb_roc_new(const KbAllocator *allocator);
extern void kb_roc_add(KbRoc roc, const KbNeighbor *tally, int count, double actual, double weight);

/* The mean over the classes, each against the rest. NaN with fewer than two. Add no more after it.
 */
extern double kb_roc_area(KbRoc roc);

#endif
