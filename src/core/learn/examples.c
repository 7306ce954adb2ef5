/* The sample that a model is fitted to: its columns' values, and its duplicate rows. */
#include <math.h>

#include "core/learn/examples.h"
#include "core/search/neighbor.h"

/* A table of fewer distinct rows has copies in a common ratio by chance. */
#define MIN_ROWS_FOR_UNIT 20

/* So many copies of every row are more likely a balanced design than a table loaded repeatedly. */
#define MAX_EVEN_UNIT 4

/* A row with this share of the table is a common case, however unlikely its values are. */
#define COMMON_SHARE 0.02

/* Copies are separate observations if chance explains this share of them. */
#define CHANCE_SHARE 0.05

/* The density of integers is taken as even over this many of them. */
#define DENSITY_WINDOW 16
#define MIN_EXPECTED_COLLISIONS 8

/* A leak leaves at most this share of the error of a constant answer. */
#define LEAK_ERROR 0.02
#define LEAK_MIN_ROWS 30

static double
coordinate_of(const KbRow *row, int coordinate)
{
	return coordinate < 0 ? row->value : row->x[coordinate];
}

KbHistogram
kb_histogram(const KbAllocator *allocator, const KbExamples *examples, int coordinate)
{
	KbValueCount *values = allocator->alloc((examples->count + 1) * sizeof *values);
	KbHistogram histogram = {values};

	allocator->check_interrupts();
	for (int n = 0; n < examples->count; n++)
	{
		const KbValueCount value = {coordinate_of(&examples->rows[n], coordinate),
									examples->rows[n].copies, 1};
		KbValueCount *sums = isnan(value.value) ? &histogram.missing : &histogram.present;

		if (!isnan(value.value))
			values[sums->rows] = value;
		sums->copies += value.copies;
		sums->rows++;
	}
	qsort(values, histogram.present.rows, sizeof *values, kb_compare_doubles);
	for (int n = 0; n < histogram.present.rows; n++)
		if (histogram.count > 0 && values[histogram.count - 1].value == values[n].value)
		{
			values[histogram.count - 1].copies += values[n].copies;
			values[histogram.count - 1].rows++;
		}
		else
			values[histogram.count++] = values[n];
	return histogram;
}

static int
commonest_first(const void *left, const void *right)
{
	const KbValueCount *a = left, *b = right;

	return a->copies != b->copies ? kb_compare(b->copies, a->copies)
								  : kb_compare(a->value, b->value);
}

void
kb_keep_commonest(KbHistogram *histogram, int limit, double least)
{
	int kept = 0;

	qsort(histogram->values, histogram->count, sizeof(KbValueCount), commonest_first);
	while (kept < histogram->count && kept < limit && histogram->values[kept].copies >= least)
		kept++;
	histogram->count = kept;
	qsort(histogram->values, kept, sizeof(KbValueCount), kb_compare_doubles);
}

static double
greatest_common_divisor(double a, double b)
{
	return b == 0 ? a : greatest_common_divisor(b, fmod(a, b));
}

/*
 * For each row, the chance that another observation equals it, if the columns are independent. A
 * number's frequency is taken among the other distinct rows, so that its copies are no evidence.
 */
static double *
chances_of_repeats(const KbAllocator *allocator, const KbExamples *examples, bool bits,
				   double total)
{
	double *chances = allocator->alloc(examples->count * sizeof *chances);

	for (int n = 0; n < examples->count; n++)
		chances[n] = bits ? ldexp(1, -examples->dims) : 1;
	for (int i = examples->regression ? -1 : 0; i < (bits ? 0 : examples->dims); i++)
	{
		const KbHistogram histogram = kb_histogram(allocator, examples, i);

		for (int n = 0; n < examples->count; n++)
		{
			const double x = coordinate_of(&examples->rows[n], i);
			const KbValueCount *same = isnan(x) ? &histogram.missing
												: bsearch(&x, histogram.values, histogram.count,
														  sizeof *same, kb_compare_doubles);

			chances[n] *= i >= 0 && examples->categorical[i] ? same->copies / total
															 : (same->rows - 1.0) / examples->count;
		}
		allocator->release(histogram.values);
	}
	return chances;
}

KbDuplicates
kb_find_duplicates(const KbAllocator *allocator, const KbExamples *examples, bool bits)
{
	double unit = 0, greatest = 0, total = 0, most = 0, *chances;
	int balance = 0; /* repeated rows that chance does not explain, less those that it does */

	for (int n = 0; n < examples->count; n++)
	{
		unit = greatest_common_divisor(examples->rows[n].copies, unit);
		greatest = fmax(greatest, examples->rows[n].copies);
		total += examples->rows[n].copies;
	}
	if (examples->count < MIN_ROWS_FOR_UNIT || (unit == greatest && unit > MAX_EVEN_UNIT))
		unit = 1;
	if (greatest == unit)
		return (KbDuplicates){unit, unit};

	chances = chances_of_repeats(allocator, examples, bits, total);
	for (int n = 0; n < examples->count; n++)
	{
		const double copies = examples->rows[n].copies;

		if (copies > unit && copies <= fmax(MAX_EVEN_UNIT * unit, COMMON_SHARE * total))
		{
			balance += chances[n] * total < CHANCE_SHARE * (copies - unit) ? 1 : -1;
			most = fmax(most, copies);
		}
	}
	allocator->release(chances);
	return (KbDuplicates){unit, balance > 0 ? most : unit};
}

/* The birthday problem: w draws among r equally likely values make about w^2 / 2r equal pairs. */
bool
kb_is_serial(const KbHistogram *histogram)
{
	const KbValueCount *values = histogram->values;
	double step = 0, expected = 0;

	for (int i = 0; i < histogram->count; i++)
	{
		if (values[i].value != rint(values[i].value) || fabs(values[i].value) > 0x1p53)
			return false;
		step = i == 0 ? 0 : greatest_common_divisor(values[i].value - values[i - 1].value, step);
	}
	for (int i = DENSITY_WINDOW; i < histogram->count; i += DENSITY_WINDOW)
		expected += DENSITY_WINDOW * DENSITY_WINDOW * step /
					(2 * (values[i].value - values[i - DENSITY_WINDOW].value));
	return expected >= MIN_EXPECTED_COLLISIONS &&
		   histogram->present.rows - histogram->count <= expected / 10;
}

typedef struct Pair
{
	double x;
	int row;
} Pair;

static int
by_value_then_row(const void *left, const void *right)
{
	const Pair *a = left, *b = right;

	return kb_compare(a->x, b->x) ? kb_compare(a->x, b->x) : a->row - b->row;
}

/*
 * Predicts each row from the one before it in the coordinate's order (1-NN), and compares the error
 * with that of the rows' own, random, order.
 */
bool
kb_determines_label(const KbAllocator *allocator, const KbExamples *examples, int coordinate)
{
	const KbRow *rows = examples->rows;
	Pair *pairs = allocator->alloc(examples->count * sizeof *pairs);
	double errors[2] = {0};

	allocator->check_interrupts();
	for (int n = 0; n < examples->count; n++)
		pairs[n] = (Pair){rows[n].x[coordinate], n};
	qsort(pairs, examples->count, sizeof *pairs, by_value_then_row);
	for (int n = 1; n < examples->count; n++)
	{
		const double gaps[2] = {rows[pairs[n].row].value - rows[pairs[n - 1].row].value,
								rows[n].value - rows[n - 1].value};
		/* The step from one repeated value to the next is no evidence either way. */
		const bool boundary = n > 1 && kb_compare(pairs[n].x, pairs[n - 1].x) != 0 &&
							  kb_compare(pairs[n - 1].x, pairs[n - 2].x) == 0 &&
							  rows[pairs[n - 1].row].value == rows[pairs[n - 2].row].value;

		for (int i = 0; i < 2 && !boundary; i++)
			errors[i] += examples->regression ? gaps[i] * gaps[i] : gaps[i] != 0;
	}
	allocator->release(pairs);
	/* Sorted by a number that gives the class away, the rows still change class between classes. */
	if (!examples->regression)
		errors[0] -= examples->group_count - 1;
	return examples->count >= LEAK_MIN_ROWS + 3 * examples->group_count && errors[1] > 0 &&
		   isfinite(errors[1]) &&
		   errors[0] <= (examples->regression ? LEAK_ERROR / 10 : LEAK_ERROR) * errors[1];
}
