/* Turns categories and missing values into numbers, for the scalings. */
#include <math.h>

#include "core/learn/one_hot.h"

#define MAX_LEVELS 32

/* Wide tables get fewer levels a column, so that a row stays within about this many numbers. */
#define MAX_INDICATORS 1024

#define MEDIAN_ROWS 256

static KbOneHot
fit_column(const KbAllocator *allocator, const KbExamples *examples, int i, int max_levels)
{
	KbOneHot column = {examples->categorical[i]};
	KbExamples sample = *examples;
	KbHistogram histogram;
	bool missing = false, as_previous = true;
	double below = 0;

	for (int n = 0; n < examples->count; n++)
	{
		const double *x = examples->rows[n].x;

		missing |= isnan(x[i]) != 0;
		as_previous &= i > 0 && !isnan(x[i]) == !isnan(x[i - 1]);
	}
	/* The coordinates of one vector or date are missing together, and share an indicator. */
	column.marks_missing = missing && !as_previous;
	/* Without missing values the median serves only queries, and a rough one will do. */
	if (!column.categorical && !missing && sample.count > MEDIAN_ROWS)
		sample.count = MEDIAN_ROWS;
	histogram = kb_histogram(allocator, &sample, i);
	if (column.categorical)
	{
		kb_keep_commonest(&histogram, max_levels, 1);
		column.level_count = histogram.count;
		column.levels = allocator->alloc(histogram.count * sizeof(double));
		for (int level = 0; level < histogram.count; level++)
			column.levels[level] = histogram.values[level].value;
	}
	else
		for (int n = 0; below < histogram.present.copies / 2; n++)
		{
			below += histogram.values[n].copies;
			column.median = histogram.values[n].value;
		}
	allocator->release(histogram.values);
	return column;
}

KbOneHot *
kb_fit_one_hot(const KbAllocator *allocator, const KbExamples *examples)
{
	KbOneHot *columns = allocator->alloc(examples->dims * sizeof *columns);
	int categories = 1;

	for (int i = 0; i < examples->dims; i++)
		categories += examples->categorical[i];
	for (int i = 0; i < examples->dims; i++)
		columns[i] = fit_column(allocator, examples, i,
								(int) fmin(MAX_LEVELS, 2 + MAX_INDICATORS / (double) categories));
	return columns;
}

int
kb_one_hot_dims(const KbOneHot *columns, int dims)
{
	int width = 0;

	for (int i = 0; i < dims; i++)
		width += kb_one_hot_width(&columns[i]);
	return width;
}

void
kb_one_hot_encode(const KbOneHot *columns, int dims, const double *x, double *out)
{
	for (int i = 0; i < dims; i++)
	{
		const KbOneHot *column = &columns[i];

		if (!column->categorical)
			*out++ = isnan(x[i]) ? column->median : x[i];
		else
			for (int level = 0; level < column->level_count; level++)
				*out++ = x[i] == column->levels[level];
		if (column->marks_missing)
			*out++ = isnan(x[i]) != 0;
	}
}
