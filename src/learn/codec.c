/*
 * The fitted parts of a model's metadata, as one array of numbers and one of strings. Each transfer
 * function both writes and reads its part, so it is the definition of the stored format.
 */
#include "postgres.h"

#include <limits.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "learn/codec.h"
#include "types/bitvec.h"
#include "types/vector.h"

typedef struct Codec
{
	Oid model; /* invalid when writing */

	StringInfo numbers_out;
	ArrayBuildState *strings_out;

	const double *numbers;
	int64 numbers_left;
	Datum *strings;
	int strings_left;
} Codec;

#define READING(codec) OidIsValid((codec)->model)

/* Transfers an integer, an enum or a bool, which must lie between `least` and `most`. */
#define INTEGER(codec, field, least, most) ((field) = transfer_integer(codec, field, least, most))

/* When reading, allocates `count` items, each of which takes a number or more. */
#define ITEMS(codec, field, count) ((field) = allocate(codec, field, count, sizeof *(field)))

void
knn_require(Oid model, bool valid, const char *field)
{
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the recipe of model \"%s\" is damaged", get_rel_name(model)),
				errdetail("Its field \"%s\" is not valid.", field),
				errhint("Drop the model and train it again."));
}

static void
check(const Codec *codec, bool valid)
{
	Assert(valid || READING(codec));
	knn_require(codec->model, valid, "numbers");
}

static void *
allocate(const Codec *codec, void *items, int64 count, size_t size)
{
	if (!READING(codec))
		return items;
	check(codec, count <= codec->numbers_left);
	return palloc0(count * size);
}

static inline void
transfer_doubles(Codec *codec, double *x, int64 count)
{
	if (!READING(codec))
	{
		appendBinaryStringInfoNT(codec->numbers_out, (char *) x, (int) (count * sizeof *x));
		return;
	}
	check(codec, count <= codec->numbers_left);
	memcpy(x, codec->numbers, count * sizeof *x);
	codec->numbers += count;
	codec->numbers_left -= count;
}

static inline int
transfer_integer(Codec *codec, int value, int least, int most)
{
	double x = value;

	transfer_doubles(codec, &x, 1);
	check(codec, x >= least && x <= most);
	return (int) x;
}

static void
transfer_array(Codec *codec, double **x, int64 count)
{
	if (count > 0)
		transfer_doubles(codec, ITEMS(codec, *x, count), count);
}

static void
transfer_string(Codec *codec, const char **string)
{
	if (!READING(codec))
	{
		accumArrayResult(codec->strings_out, CStringGetTextDatum(*string), false, TEXTOID,
						 CurrentMemoryContext);
		return;
	}
	knn_require(codec->model, codec->strings_left-- > 0, "strings");
	*string = TextDatumGetCString(*codec->strings++);
}

/* In format 1 these are all the numbers, and have no count. */
static void
transfer_candidates(Codec *codec, KnnMetadata *metadata)
{
	if (metadata->format == 1)
		check(codec, (metadata->candidate_count = (int) (codec->numbers_left / (4 + KNN_AUC))) > 0);
	else
		INTEGER(codec, metadata->candidate_count, 1, INT_MAX);
	ITEMS(codec, metadata->candidates, metadata->candidate_count);
	for (int i = 0; i < metadata->candidate_count; i++)
	{
		KnnCandidate *candidate = &metadata->candidates[i];

		INTEGER(codec, candidate->scale, 0,
				metadata->format == 1 ? KNN_SCALE_NCA : KNN_SCALE_BOOSTED);
		INTEGER(codec, candidate->metric, 0, KB_JACCARD);
		check(codec, candidate->metric != KB_INNER);
		INTEGER(codec, candidate->k, 1, KB_MAX_K);
		INTEGER(codec, candidate->by_distance, 0, 1);
		transfer_doubles(codec, candidate->scores, KNN_AUC);
	}
}

static void
transfer_schema(Codec *codec, KnnSchema *schema)
{
	INTEGER(codec, schema->count, 1, MaxTupleAttributeNumber);
	ITEMS(codec, schema->columns, schema->count);
	for (KnnColumn *column = schema->columns; column < schema->columns + schema->count; column++)
	{
		transfer_string(codec, &column->name);
		transfer_string(codec, &column->type);
		transfer_string(codec, &column->reason);
		transfer_doubles(codec, &column->importance, 1);
		INTEGER(codec, column->kind, KNN_UNUSED, KNN_BITS);
		INTEGER(codec, column->width, column->kind != KNN_UNUSED, BITVEC_MAX_BITS);
		check(codec, column->kind == KNN_UNUSED || column->kind >= KNN_VECTOR ||
						 column->width == (column->kind == KNN_DATE ? KNN_DATE_WIDTH : 1));
		INTEGER(codec, column->constant, 0, 1);
		INTEGER(codec, column->from_text, 0, 1);
		INTEGER(codec, column->european, 0, 1);
	}
	INTEGER(codec, schema->label.from_text, 0, 1);
	INTEGER(codec, schema->label.european, 0, 1);
	INTEGER(codec, schema->skips_nulls, 0, 1);
	knn_measure_schema(schema);
	check(codec,
		  schema->dims > 0 && (schema->bits ? schema->skips_nulls : schema->dims <= KB_MAX_DIMS));
}

static void
transfer_one_hot(Codec *codec, KbOneHot *column)
{
	INTEGER(codec, column->categorical, 0, 1);
	INTEGER(codec, column->marks_missing, 0, 1);
	transfer_doubles(codec, &column->median, 1);
	INTEGER(codec, column->level_count, 0, KB_MAX_DIMS);
	transfer_array(codec, &column->levels, column->level_count);
}

static void
transfer_binning(Codec *codec, KbBinning *binning)
{
	INTEGER(codec, binning->categorical, 0, 1);
	INTEGER(codec, binning->inputs, 1, binning->categorical ? 1 + KB_MAX_STATISTICS : 1);
	INTEGER(codec, binning->key_count, 0, binning->categorical ? INT_MAX / 16 : KB_BINS - 2);
	transfer_array(codec, &binning->keys, binning->key_count);
	ITEMS(codec, binning->table, kb_binning_table_size(binning));
	for (size_t i = 0; i < kb_binning_table_size(binning); i++)
		INTEGER(codec, binning->table[i], 0, UINT8_MAX);
}

static void
transfer_trees(Codec *codec, KbTrees *trees)
{
	int64 nodes;
	int inputs;

	ITEMS(codec, trees->binnings, trees->dims);
	for (int i = 0; i < trees->dims; i++)
		transfer_binning(codec, &trees->binnings[i]);
	inputs = kb_binned_inputs(trees->binnings, trees->dims);
	INTEGER(codec, trees->count, 1, INT_MAX);
	INTEGER(codec, trees->depth, 1, KB_MAX_TREE_DEPTH);
	INTEGER(codec, trees->outputs, 1, trees->regression ? 1 : KB_MAX_TREE_OUTPUTS);
	check(codec, inputs <= KB_MAX_TREE_INPUTS && trees->count % KB_TREE_LANES == 0);

	nodes = (int64) trees->count << trees->depth;
	ITEMS(codec, trees->splits, nodes);
	for (KbSplit *split = trees->splits; split < trees->splits + nodes; split++)
	{
		const int packed = transfer_integer(
			codec, split->input << 16 | split->low << 8 | split->width, 0, (inputs << 16) - 1);

		*split = (KbSplit){packed >> 16, packed >> 8 & 255, packed & 255};
	}
	ITEMS(codec, trees->leaves, nodes * trees->outputs);
	for (float *leaf = trees->leaves; leaf < trees->leaves + nodes * trees->outputs; leaf++)
	{
		double x = *leaf;

		transfer_doubles(codec, &x, 1);
		check(codec, x > -1e20 && x < 1e20);
		*leaf = (float) x;
	}
	transfer_doubles(codec, &trees->mean, 1);
	transfer_doubles(codec, &trees->unit, 1);
	INTEGER(codec, trees->kept_count, 0, KB_MAX_KEPT_INPUTS);
	for (int i = 0; i < trees->kept_count; i++)
	{
		INTEGER(codec, trees->kept[i].input, 0, inputs - 1);
		INTEGER(codec, trees->kept[i].step, 1, KB_BINS);
		transfer_doubles(codec, &trees->kept[i].gain, 1);
	}
}

static void
transfer_vote(Codec *codec, KnnMetadata *metadata)
{
	transfer_doubles(codec, &metadata->calibration.power, 1);
	transfer_doubles(codec, &metadata->calibration.smoothing, 1);
	transfer_doubles(codec, &metadata->duplicates.unit, 1);
	transfer_doubles(codec, &metadata->duplicates.most, 1);
	check(codec, metadata->duplicates.unit >= 1);
	metadata->calibration.classes = INTEGER(codec, metadata->class_count, 0, INT_MAX);
	ITEMS(codec, metadata->classes, metadata->class_count);
	for (int c = 0; c < metadata->class_count; c++)
	{
		transfer_string(codec, &metadata->classes[c].name);
		transfer_doubles(codec, &metadata->classes[c].rows, 1);
	}
	INTEGER(codec, metadata->vote_count, 0, INT_MAX);
	ITEMS(codec, metadata->votes, metadata->vote_count);
	for (KnnStoredVote *vote = metadata->votes; vote < metadata->votes + metadata->vote_count;
		 vote++)
	{
		transfer_doubles(codec, &vote->key, 1);
		transfer_doubles(codec, &vote->value, 1);
		transfer_doubles(codec, &vote->share, 1);
		check(codec, metadata->request.score == KNN_RMSE ||
						 (vote->value >= 0 && vote->value < metadata->class_count));
	}
}

static void
transfer(Codec *codec, KnnMetadata *metadata)
{
	const KnnSchema *schema = &metadata->schema;

	transfer_candidates(codec, metadata);
	if (metadata->format == 1)
		return;
	transfer_schema(codec, &metadata->schema);
	if (metadata->candidates[0].scale == KNN_SCALE_BOOSTED)
	{
		check(codec, !schema->bits);
		metadata->trees.dims = schema->dims;
		metadata->trees.regression = metadata->request.score == KNN_RMSE;
		transfer_trees(codec, &metadata->trees);
	}
	else if (!schema->skips_nulls)
	{
		ITEMS(codec, metadata->one_hot, schema->dims);
		for (int i = 0; i < schema->dims; i++)
			transfer_one_hot(codec, &metadata->one_hot[i]);
	}
	transfer_vote(codec, metadata);
	INTEGER(codec, metadata->background_count, 0, schema->bits ? 0 : INT_MAX);
	transfer_array(codec, &metadata->background, (int64) metadata->background_count * schema->dims);
}

void
knn_pack(KnnMetadata *metadata, Datum *numbers, Datum *strings)
{
	Codec codec = {InvalidOid, makeStringInfo(),
				   initArrayResult(TEXTOID, CurrentMemoryContext, true)};

	transfer(&codec, metadata);
	*numbers = knn_point_array((double *) codec.numbers_out->data,
							   codec.numbers_out->len / (int) sizeof(double));
	*strings = makeArrayResult(codec.strings_out, CurrentMemoryContext);
	pfree(codec.numbers_out->data);
}

void
knn_unpack(Oid model, KnnMetadata *metadata, ArrayType *numbers, ArrayType *strings)
{
	Codec codec = {model, .numbers = (double *) ARR_DATA_PTR(numbers)};

	check(&codec, ARR_NDIM(numbers) == 1 && !ARR_HASNULL(numbers));
	codec.numbers_left = ARR_DIMS(numbers)[0];
	if (strings != NULL && metadata->format > 1)
		deconstruct_array(strings, TEXTOID, -1, false, TYPALIGN_INT, &codec.strings, NULL,
						  &codec.strings_left);
	transfer(&codec, metadata);
	check(&codec, codec.numbers_left == 0);
}
