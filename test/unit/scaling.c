/* The scalings of a model, and NCA. */
#include <math.h>

#include "arena.h"
#include "core/learn/nca.h"

#define ROWS 300
#define WIDE 70

static double points[ROWS][WIDE];
static KbRow rows[ROWS];
static int groups[ROWS];

/* The group lies in the small difference between the first two features. */
static KbExamples
make_examples(int dims)
{
	KbRandom random = kb_random(2, 0);

	for (int n = 0; n < ROWS; n++)
	{
		for (int i = 0; i < dims; i++)
			points[n][i] = random_signed(&random) * (i < 4 ? 1 : 0.01);
		groups[n] = n % 2;
		points[n][1] = points[n][0] + 0.1 * groups[n];
		rows[n] = (KbRow){{points[n]}, groups[n], 1, 0};
	}
	return (KbExamples){rows, groups, ROWS, dims, 2};
}

static double
nearest_neighbour_accuracy(const KbScaling *scaling)
{
	static double work[ROWS][2 * WIDE];
	const double *scaled[ROWS];
	int right = 0;

	for (int n = 0; n < ROWS; n++)
		scaled[n] = kb_scale(scaling, points[n], work[n]);
	for (int a = 0; a < ROWS; a++)
	{
		double least = INFINITY;
		int best = 0;

		for (int b = 0; b < ROWS; b++)
		{
			double gap = kb_kernels->squared_gaps(scaled[a], scaled[b], scaling->out_dims);

			if (b != a && gap < least)
			{
				least = gap;
				best = b;
			}
		}
		right += groups[best] == groups[a];
	}
	return (double) right / ROWS;
}

static void
nca_finds_the_direction(void)
{
	static uint64_t plain_sums[2];

	for (int wide = 0; wide < 2; wide++)
	{
		KbExamples examples = make_examples(wide ? WIDE : 4);
		KbScaling scaling = {.dims = examples.dims, .out_dims = examples.dims};
		uint64_t sum;

		CHECK(nearest_neighbour_accuracy(&scaling) < 0.75, "unscaled, wide %d", wide);
		kb_fit_nca(&arena_host, &examples, &scaling);
		CHECK(scaling.out_dims <= KB_NCA_DIMS, "%d", scaling.out_dims);
		CHECK(nearest_neighbour_accuracy(&scaling) > 0.97, "wide %d", wide);

		sum = fold_bytes(0, (const uint8_t *) scaling.matrix,
						 sizeof(double) * scaling.dims * scaling.out_dims);
		if (kb_kernels->isa == KB_ISA_PLAIN)
			plain_sums[wide] = sum;
		CHECK(sum == plain_sums[wide], "the same bits as plain C, wide %d", wide);
		arena_clear();
	}
}

/* The values 0 to 31 are the knots themselves; 16 zeros share the first 16 places. */
static void
ranks_interpolate(void)
{
	static const double cases[][3] = {{-5, 0, 0},   {0, 0, 7.5},  {2.25, 2.25, 15.140625},
									  {16, 16, 16}, {31, 31, 31}, {1e308, 31, 31}};
	KbExamples examples = {rows, groups, KB_KNOTS, 2, 1};
	KbScaling scaling = {.dims = 2, .out_dims = 2};
	double work[4];

	for (int n = 0; n < KB_KNOTS; n++)
	{
		points[n][0] = n;
		points[n][1] = n < 16 ? 0 : n;
		rows[n] = (KbRow){{points[n]}, 0, 1, 0};
	}
	kb_fit_ranks(&arena_host, &examples, &scaling);
	for (int c = 0; c < COUNT_OF(cases); c++)
	{
		const double *y = kb_scale(&scaling, (double[]){cases[c][0], cases[c][0]}, work);

		for (int i = 0; i < 2; i++)
			CHECK(fabs((y[i] + 0.5) * 31 - cases[c][1 + i]) < 1e-12, "%g, feature %d", cases[c][0],
				  i);
	}
	arena_clear();
}

int
main(void)
{
	with_each_kernel_table(nca_finds_the_direction);
	ranks_interpolate();
	return 0;
}
