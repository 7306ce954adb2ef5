/* The sample of a training table on which a model is chosen. */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "learn/sample.h"
#include "types/allocator.h"

#define MAX_ROWS 100000
#define MIN_ROWS 500
#define TARGET_BINS 8

/* Besides its point: its entries in the row set, in the sample and in a histogram. */
#define ROW_OVERHEAD 140

size_t
knn_training_memory(void)
{
	return maintenance_work_mem * (size_t) 1024 * 2 / 5;
}

static void
add_example(void *state, const KnnExample *example)
{
	KnnSample *sample = state;
	double value;

	if (example->point.data == NULL)
		return;
	if (sample->classes != NULL)
	{
		const int known = kb_class_count(sample->classes),
				  number = kb_class_number(sample->classes, example->label);

		if (number == known)
		{
			if ((known & (known - 1)) == 0)
				sample->class_rows = repalloc(sample->class_rows, sizeof(double) * (2 * known + 1));
			sample->class_rows[number] = 0;
		}
		sample->class_rows[number]++;
		value = number;
	}
	else
		value = DatumGetFloat8(example->label);
	MemoryContextSwitchTo(sample->context);
	kb_rowset_add(sample->set, example->point.data, value, 1);
	sample->rows++;
}

/* Targets are cut at their quantiles, so that the scalings can treat them as classes. */
static int
bin_targets(const KbExamples *examples, int *groups)
{
	const int bins = Max(2, Min(TARGET_BINS, examples->count / 16));
	double *sorted = palloc(examples->count * sizeof(double));

	for (int n = 0; n < examples->count; n++)
		sorted[n] = examples->rows[n].value;
	qsort(sorted, examples->count, sizeof(double), kb_compare_doubles);
	for (int n = 0; n < examples->count; n++)
		for (int bin = 1; bin < bins; bin++)
		{
			double target = examples->rows[n].value;
			int width = examples->count / bins, edge = bin * width;

			/* A value that fills much of a bin, such as a common zero, is a bin to itself. */
			groups[n] += (target > sorted[edge]) +
						 (target >= sorted[edge] && sorted[edge] == sorted[edge - width / 2]);
		}
	pfree(sorted);
	return 2 * bins;
}

/* Numbered as they come in the sample, so that the table's order leaves no trace. */
static int
group_classes(const KnnSample *sample, int *groups)
{
	int *numbers = palloc0(kb_class_count(sample->classes) * sizeof(int)), count = 0;

	for (int n = 0; n < sample->examples.count; n++)
	{
		int *number = &numbers[(int) sample->examples.rows[n].value];

		if (*number == 0)
			*number = ++count;
		groups[n] = *number - 1;
	}
	return count;
}

static void
make_examples(KnnSample *sample, const KnnSchema *schema)
{
	const KbSample rows = kb_rowset_sample(sample->set);
	KbExamples *examples = &sample->examples;
	int *groups = palloc0(rows.count * sizeof *groups);
	bool *categorical = palloc0(schema->dims);
	double *held_out = palloc(rows.count * sizeof *held_out);

	for (int i = 0, at = 0; i < schema->count; i++)
		if (schema->columns[i].kind != KNN_UNUSED)
		{
			categorical[at] = schema->columns[i].kind == KNN_CATEGORY;
			at += schema->columns[i].width;
		}
	*examples =
		(KbExamples){rows.rows,   groups,  rows.count, schema->dims, 0, sample->classes == NULL,
					 categorical, held_out};
	examples->group_count =
		sample->classes ? group_classes(sample, groups) : bin_targets(examples, groups);
	sample->duplicates = kb_find_duplicates(&kb_palloc, examples, schema->bits);
	for (int n = 0; n < rows.count; n++)
	{
		held_out[n] = kb_held_out_copies(sample->duplicates, rows.rows[n].copies);
		sample->sampled_rows += rows.rows[n].copies;
	}
}

KnnSample *
knn_sample(Oid table, const KnnSchema *schema, bool regression)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "knn sample", ALLOCSET_DEFAULT_SIZES));
	const int bytes = schema->bits ? (schema->dims + 7) / 8 : schema->dims * (int) sizeof(double);
	const size_t fit = knn_training_memory() / (bytes + bytes / 4 + ROW_OVERHEAD);
	const KbColumn label = kb_column(table, schema->label.name);
	KnnSample *sample = palloc0(sizeof *sample);

	sample->context = CurrentMemoryContext;
	sample->set =
		kb_rowset_new(&kb_palloc, bytes, !schema->bits, (int) Max(MIN_ROWS, Min(MAX_ROWS, fit)),
					  regression ? KB_TARGETS : KB_CLASSES);
	sample->classes = regression ? NULL : kb_classes_new(label.base_type, label.collation);
	sample->class_rows = palloc(0);
	knn_scan_examples(
		schema, &(KnnExampleScan){table, regression, .callback = add_example, .state = sample});
	if (sample->rows == 0)
		ereport(ERROR, errcode(ERRCODE_NO_DATA_FOUND),
				errmsg("relation \"%s\" has no rows to learn from", get_rel_name(table)),
				errdetail("A row needs a label in column \"%s\"%s.", label.name,
						  schema->skips_nulls ? ", and a vector" : ""));
	make_examples(sample, schema);
	MemoryContextSwitchTo(caller);
	return sample;
}
