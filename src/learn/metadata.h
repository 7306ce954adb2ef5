/*
 * Model metadata. A model is a table (id, features, label, recipe): the training rows, scaled, and
 * one more row that holds only the metadata, in `recipe`. Being a row, it is dumped with the others
 * and is as private as they are, which a view's definition or a comment would not be.
 */
#ifndef KB_LEARN_METADATA_H
#define KB_LEARN_METADATA_H

#include "utils/array.h"
#include "core/learn/scaling.h"
#include "learn/search.h"

/* Stored in models: append only. */
typedef enum KnnScale
{
	KNN_SCALE_NONE,
	KNN_SCALE_STANDARD,
	KNN_SCALE_WEIGHTED,
	KNN_SCALE_RANK,
	KNN_SCALE_WEIGHTED_RANK,
	KNN_SCALE_NCA
} KnnScale;

typedef enum KnnScore
{
	KNN_ACCURACY,
	KNN_BALANCED_ACCURACY,
	KNN_RMSE,
	KNN_SCORE_COUNT
} KnnScore;

extern const char *const knn_scale_names[];
extern const char *const knn_score_names[];

/* What knn_train was asked for. A NULL, or a k of 0, leaves the choice to it. */
typedef struct KnnRequest
{
	const char *train; /* qualified and quoted */
	List *features;    /* names */
	const char *label;
	const char *id;
	int k;
	const char *scale;
	const char *metric;
	const char *weights;
	KnnScore score;
} KnnRequest;

typedef struct KnnCandidate
{
	KnnScale scale;
	KbMetric metric;
	int k;
	bool by_distance;
	double scores[KNN_SCORE_COUNT]; /* NaN where there is none */
} KnnCandidate;

typedef struct KnnMetadata
{
	KnnRequest request;
	KbScaling scaling;        /* `dims` is a query's length, bits included; 0 with no rows */
	KnnCandidate *candidates; /* best first: the model is the first */
	int candidate_count;
	ArrayType *confusion; /* held-out counts, where leave-one-out would flatter; or NULL */
} KnnMetadata;

extern Oid knn_metadata_type(FunctionCallInfo fcinfo);
extern Datum knn_metadata_datum(FunctionCallInfo fcinfo, const KnnMetadata *metadata);

/* Reads and checks a model's metadata, with the caller's rights, into the current context. */
extern KnnMetadata *knn_read_metadata(FunctionCallInfo fcinfo, Oid model);

extern Datum knn_name_array(List *names);
extern List *knn_name_list(Datum array);

#endif
