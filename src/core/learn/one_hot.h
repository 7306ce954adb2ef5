/* Turns categories and missing values into numbers, for the scalings. */
#ifndef KB_CORE_LEARN_ONE_HOT_H
#define KB_CORE_LEARN_ONE_HOT_H

#include "core/learn/examples.h"

/*
 * A number stays, and a missing one becomes `median`. A category becomes an indicator for each of
 * its commonest levels. Either is followed by an indicator of missing values, if training saw any.
 */
typedef struct KbOneHot
{
	bool categorical;
	bool marks_missing;
	double median;
	int level_count;
	double *levels; /* ascending */
} KbOneHot;

static inline int
kb_one_hot_width(const KbOneHot *column)
{
	return (column->categorical ? column->level_count : 1) + column->marks_missing;
}

/* One for each coordinate. */
extern KbOneHot *kb_fit_one_hot(const KbAllocator *allocator, const KbExamples *examples);

/* The length of an encoded row. */
extern int kb_one_hot_dims(const KbOneHot *columns, int dims);

extern void kb_one_hot_encode(const KbOneHot *columns, int dims, const double *x, double *out);

#endif
