/*
 * Model metadata. A model is a table (id, features, label, recipe): the training rows, encoded, and
 * one more row that holds only the metadata, in `recipe`. Being a row, it is dumped with the others
 * and is as private as they are, which a view's definition or a comment would not be.
 */
#ifndef KB_LEARN_METADATA_H
#define KB_LEARN_METADATA_H

#include "utils/array.h"

#include "core/learn/metrics.h"
#include "core/learn/one_hot.h"
#include "core/learn/scaling.h"
#include "core/learn/trees.h"
#include "learn/columns.h"

/* Stored in models: append only, before KNN_SCALE_AUTO. */
typedef enum KnnScale
{
	KNN_SCALE_NONE,
	KNN_SCALE_STANDARD,
	KNN_SCALE_WEIGHTED,
	KNN_SCALE_RANK,
	KNN_SCALE_WEIGHTED_RANK,
	KNN_SCALE_NCA,
	KNN_SCALE_BOOSTED,
	KNN_SCALE_AUTO
} KnnScale;

typedef enum KnnScore
{
	KNN_ACCURACY,
	KNN_BALANCED_ACCURACY,
	KNN_RMSE,
	KNN_AUC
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
	double scores[KNN_AUC]; /* NaN where there is none */
} KnnCandidate;

/* A class, as knn_class_name gives it, and its number of training rows. */
typedef struct KnnClass
{
	const char *name;
	double rows;
} KnnClass;

/* One entry of a stored row's held-out vote. */
typedef struct KnnStoredVote
{
	double key;   /* knn_vote_key of the row */
	double value; /* a place in `classes`, or the predicted target */
	double share;
} KnnStoredVote;

/* Format 1, of version 0.1.0, has nothing from `calibration` on, and only it has `confusion`. */
typedef struct KnnMetadata
{
	int format;
	KnnRequest request;
	KnnSchema schema;
	KnnCandidate *candidates; /* best first: the model is the first */
	int candidate_count;
	ArrayType *confusion; /* held-out counts, where leave-one-out would flatter; or NULL */

	/* The encoding: the trees if there are any, or else the other two in turn. */
	KbOneHot *one_hot; /* or NULL */
	KbScaling scaling;
	KbTrees trees;

	KbCalibration calibration;
	KbDuplicates duplicates;
	KnnClass *classes; /* in strcmp's order */
	int class_count;
	double *background; /* points to compare a query with, for knn_explain */
	int background_count;
	KnnStoredVote *votes; /* by key; where leave-one-out among the stored rows would flatter */
	int vote_count;
} KnnMetadata;

#define KNN_FORMAT 2

/* Does each class count for as much in the vote as any other, however rare? */
static inline bool
knn_balances_classes(const KnnMetadata *metadata)
{
	return metadata->format > 1 &&
		   (metadata->request.score == KNN_BALANCED_ACCURACY || metadata->request.score == KNN_AUC);
}

extern Oid knn_metadata_type(FunctionCallInfo fcinfo);
extern Datum knn_metadata_datum(FunctionCallInfo fcinfo, KnnMetadata *metadata);

/* Reads and checks a model's metadata, with the caller's rights, into the current context. */
extern KnnMetadata *knn_read_metadata(FunctionCallInfo fcinfo, Oid model);

extern List *knn_name_list(Datum array);

/* A point as the model stores it, in the current context. `trees` may be those of a fold. */
extern KnnPoint knn_encode(const KnnMetadata *metadata, const KbTrees *trees, KnnPoint point);

/* A label's text, whatever the session's settings. */
extern const char *knn_class_name(KbClasses *classes, int number);

/* For qsort, on KnnClass. */
extern int knn_compare_classes(const void *left, const void *right);

/* The place of a name in the metadata's classes, or -1. */
extern int knn_find_class(const KnnMetadata *metadata, const char *name);

/* `label` is a place in the metadata's classes, or a target. */
extern double knn_vote_key(KnnPoint stored, double label);

#endif
