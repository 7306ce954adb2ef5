/* Reads a table once, to learn what its text columns hold and how long its vectors are. */
#include "postgres.h"

#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "catalog/pg_type.h"
#include "common/string.h"
#include "utils/builtins.h"

#include "learn/choose.h"
#include "learn/text_value.h"
#include "types/vector.h"

/* A text column holds numbers, or dates, if this share of its values do. */
#define READABLE_SHARE 0.9

#define WORDY_SPACES 2

/* A way to read text. The second of each pair is the European one. */
enum
{
	AS_NUMBER,
	AS_DATE = 2,
	AS_BOOLEAN = 4,
	READINGS
};

typedef struct Counts
{
	KnnProfile *profile;
	int64 present;
	int64 spaces;
	int64 readable[READINGS];
	char *unreadable[READINGS]; /* the first value that was not, if in ASCII */
	bool ambiguous[READINGS];   /* did the two ways of a pair give different values? */
	int length;                 /* of the vectors; -1 once they differ */
} Counts;

typedef struct Profiler
{
	Counts *counts;
	int count;
	bool alone;
	MemoryContext context;
} Profiler;

/* Placeholders that are missing values among numbers, but may be levels of a category. */
static bool
is_placeholder(const char *word)
{
	return word[strspn(word, "-?.")] == '\0' || strcmp(word, "none") == 0;
}

static void
count_text(Counts *counts, const text *value, MemoryContext context)
{
	const char *word = knn_normalize(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));
	double x[READINGS];
	bool read[READINGS];

	if (word == NULL || is_placeholder(word))
		return;
	counts->present++;
	for (const char *c = word; *c != '\0'; c++)
		counts->spaces += *c == ' ';
	for (int european = 0; european < 2; european++)
		read[AS_NUMBER + european] = knn_parse_number(word, european, &x[AS_NUMBER + european]);
	for (int european = 0; european < 2; european++)
		read[AS_DATE + european] = !read[AS_NUMBER] && !read[AS_NUMBER + 1] &&
								   knn_parse_date(word, european, &x[AS_DATE + european]);
	read[AS_BOOLEAN] = knn_parse_boolean(word, &x[AS_BOOLEAN]);
	for (int way = 0; way < READINGS; way++)
	{
		counts->readable[way] += read[way];
		if (!read[way] && counts->unreadable[way] == NULL && pg_is_ascii(word))
			counts->unreadable[way] = MemoryContextStrdup(context, word);
		/* 1.234 is taken as SQL takes it, without remark. */
		if (way % 2 == 1 && read[way] && read[way - 1] && x[way] != x[way - 1] &&
			(way > AS_DATE || strchr(word, ',') != NULL))
			counts->ambiguous[way - 1] = true;
	}
}

/* -1 for an array that is no vector. */
static int
vector_length(const KbVectorType *type, Datum value)
{
	int length;

	if (type == &kb_array_type)
	{
		ArrayType *array = DatumGetArrayTypeP(value);

		return ARR_NDIM(array) != 1 || array_contains_nulls(array) ? -1 : ARR_DIMS(array)[0];
	}
	(void) type->view(value, &length);
	return length;
}

static bool
profile_row(void *state, const Datum *values, const bool *nulls)
{
	Profiler *profiler = state;

	for (int i = 0; i < profiler->count; i++)
	{
		Counts *counts = &profiler->counts[i];
		const KbVectorType *vector = counts->profile->source.vector;

		if (nulls[i])
			continue;
		if (vector == NULL)
			count_text(counts, DatumGetTextPP(values[i]), profiler->context);
		else if (profiler->alone)
		{
			/* The one feature cannot be left out, so a fault in it is an error when it is read. */
			if (counts->length == 0)
				counts->length = knn_view_point(vector, values[i]).length;
			if (profiler->count == 1)
				return false;
		}
		else if (counts->length >= 0)
		{
			const int length = vector_length(vector, values[i]);

			counts->length = counts->length == 0 || counts->length == length ? length : -1;
		}
	}
	return true;
}

/* Picks the better of a pair of ways, and warns of what it cannot read or tell. */
static void
read_as(KnnColumn *column, const Counts *counts, int way)
{
	const bool dates = way == AS_DATE, even = counts->readable[way] == counts->readable[way + 1];
	int64 unreadable;

	column->european = even ? dates && DateOrder == DATEORDER_DMY
							: counts->readable[way + 1] > counts->readable[way];
	column->kind = dates ? KNN_DATE : KNN_NUMBER;
	column->width = dates ? KNN_DATE_WIDTH : 1;
	column->reason = dates ? "date, read from text" : "number, read from text";
	if (even && counts->ambiguous[way] && dates)
		ereport(WARNING,
				errmsg("the dates in column \"%s\" are ambiguous, and are read with the %s first",
					   column->name, column->european ? "day" : "month"),
				errhint("DateStyle sets the order."));
	else if (even && counts->ambiguous[way])
		ereport(
			WARNING,
			errmsg(
				"the commas in column \"%s\" are ambiguous, and are read as thousands separators",
				column->name),
			errhint("If they are decimal commas, replace them with points."));
	way += column->european;
	unreadable = counts->present - counts->readable[way];
	if (unreadable > 0)
		ereport(
			WARNING,
			errmsg("column \"%s\" holds %s, but not in %lld of its rows, which are read as NULL",
				   column->name, dates ? "dates" : "numbers", (long long) unreadable),
			counts->unreadable[way]
				? errdetail("One of them is \"%.100s\".", counts->unreadable[way])
				: 0);
}

static void
settle_text(KnnProfile *profile, const Counts *counts)
{
	const int64 *readable = counts->readable;
	const double enough = READABLE_SHARE * (double) counts->present;
	KnnColumn *column = profile->column;

	profile->wordy = counts->spaces > WORDY_SPACES * counts->present;
	profile->blank = counts->present == 0;
	if (profile->blank)
		return;
	if (readable[AS_BOOLEAN] == counts->present)
	{
		column->kind = KNN_NUMBER;
		column->reason = "boolean, read from text";
	}
	else if ((double) Max(readable[AS_NUMBER], readable[AS_NUMBER + 1]) >= enough)
		read_as(column, counts, AS_NUMBER);
	else if ((double) Max(readable[AS_DATE], readable[AS_DATE + 1]) >= enough)
		read_as(column, counts, AS_DATE);
	column->from_text = column->kind != KNN_CATEGORY;
}

void
knn_profile_columns(Oid table, KnnProfile *profiles, int count, bool alone)
{
	Profiler profiler = {palloc0(count * sizeof(Counts)), 0, alone, CurrentMemoryContext};
	StringInfo list = makeStringInfo();

	for (KnnProfile *profile = profiles; profile < profiles + count; profile++)
		if (profile->column->kind != KNN_UNUSED &&
			(profile->source.vector != NULL ||
			 TypeCategory(profile->source.base_type) == TYPCATEGORY_STRING))
		{
			appendStringInfo(list, "%s%s%s", list->len > 0 ? ", " : "", profile->source.sql,
							 profile->source.vector ? "" : "::pg_catalog.text");
			profiler.counts[profiler.count++].profile = profile;
		}
	if (profiler.count > 0)
		kb_read_rows(&(KbQuery){psprintf("SELECT %s FROM %s", list->data, kb_table_sql(table))},
					 profile_row, &profiler);
	for (const Counts *counts = profiler.counts; counts < profiler.counts + profiler.count;
		 counts++)
		if (counts->profile->source.vector != NULL)
			counts->profile->column->width = counts->length == 0 ? 1 : Max(counts->length, 0);
		else
			settle_text(counts->profile, counts);
}
