/* Warns of a label that would make a model useless without any error. */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "learn/choose.h"
#include "learn/text_value.h"
#include "types/allocator.h"

#define MANY_CLASSES 20

/* Among this many rows, one should not hold this share of the target's variance. */
#define OUTLIER_MIN_ROWS 50
#define OUTLIER_SHARE 0.8

/* A measurement taken for a class trains without an error, to a useless model. */
static void
suggest_regression(const KnnSample *sample, const char *label)
{
	const int classes = sample->classes ? kb_class_count(sample->classes) : 0;
	double x;

	if (classes <= MANY_CLASSES ||
		(2 * (int64) classes <= sample->rows && classes <= 10 * MANY_CLASSES))
		return;
	for (int number = 0; number < MANY_CLASSES; number++)
		if (!knn_parse_number(kb_class_string(sample->classes, number), false, &x))
			return;
	ereport(NOTICE, errmsg("each distinct number in column \"%s\" is taken as a class", label),
			errhint("To predict a quantity, train with score => 'rmse'."));
}

/* A model of one column is expected to follow that column. */
static void
warn_of_leaks(const KnnSchema *schema, const KnnSample *sample)
{
	for (int i = 0, at = 0; i < schema->count && schema->features > 1; i++)
		if (schema->columns[i].kind != KNN_UNUSED)
		{
			if (schema->columns[i].kind < KNN_VECTOR &&
				kb_determines_label(&kb_palloc, &sample->examples, at))
				ereport(WARNING,
						errmsg("column \"%s\" alone predicts the label almost perfectly",
							   schema->columns[i].name),
						errhint("If it is not known before the label is, name it in \"exclude\"."));
			at += schema->columns[i].width;
		}
}

static void
warn_of_spellings(const KbClasses *classes, const char *label)
{
	KbRowSet *seen = kb_rowset_new(&kb_palloc, sizeof(double), true, INT_MAX, KB_POOLED_TARGETS);

	for (int number = 0; number < kb_class_count(classes); number++)
	{
		const char *name = kb_class_string(classes, number),
				   *word = knn_normalize(name, strlen(name));
		const double hash = word ? knn_level_hash(word) : -1;
		const int other = kb_rowset_find(seen, &hash, 0);

		if (other >= 0)
		{
			ereport(
				WARNING,
				errmsg("column \"%s\" has classes that differ only in spelling: \"%s\" and \"%s\"",
					   label, kb_class_string(classes, (int) seen->rows[other].value), name),
				errhint("If they are one class, spell them alike."));
			return;
		}
		kb_rowset_add(seen, &hash, number, 1);
	}
}

static void
warn_of_outlier(const KbExamples *examples, const char *label)
{
	double mean = 0, squares = 0, farthest;

	for (int n = 0; n < examples->count; n++)
		mean += examples->rows[n].value / examples->count;
	farthest = mean;
	for (int n = 0; n < examples->count; n++)
	{
		squares += pow(examples->rows[n].value - mean, 2);
		farthest = fabs(examples->rows[n].value - mean) > fabs(farthest - mean)
					   ? examples->rows[n].value
					   : farthest;
	}
	if (examples->count >= OUTLIER_MIN_ROWS && pow(farthest - mean, 2) > OUTLIER_SHARE * squares)
		ereport(WARNING,
				errmsg("column \"%s\" has one value, %g, that outweighs all the others", label,
					   farthest),
				errhint("If it is a row of totals, delete it."));
}

void
knn_check_label(const KnnSchema *schema, const KnnSample *sample)
{
	warn_of_leaks(schema, sample);
	if (sample->classes == NULL)
		warn_of_outlier(&sample->examples, schema->label.name);
	else
	{
		suggest_regression(sample, schema->label.name);
		warn_of_spellings(sample->classes, schema->label.name);
	}
}
