/* A trained model, open for one statement: its queries, its neighbours and its vote. */
#ifndef KB_LEARN_MODEL_H
#define KB_LEARN_MODEL_H

#include "learn/metadata.h"
#include "learn/search.h"

typedef struct KnnModel
{
	MemoryContext context;
	const char *name;
	const KnnMetadata *metadata;
	const KnnCandidate *choice;
	KnnReader *reader;
	KbClasses *classes; /* the reader's; NULL for a regression */
	KnnSearch *search;

	/*
	 * A boosted regression's first coordinate is the trees' prediction. Its rows vote with their
	 * residuals, whose mean is added to that of the query.
	 */
	bool residuals;

	/* By class number, for the first `known` classes. */
	int *places; /* in the metadata's classes, or -1 */
	double *class_weights;
	int known;

	/* For queries. */
	Oid query_type;
	TupleDesc descriptor; /* of the last row */
	KnnBinding *binding;
	Datum *values;
	bool *nulls;

	KbRowSet *means; /* a regression's answers at the points where very many rows tie */
} KnnModel;

typedef struct KnnVote
{
	int count;          /* 0 if there is no answer */
	KbNeighbor *tally;  /* the classes that got a vote, likeliest first, with their probabilities */
	double value;       /* the winning class's number, or the predicted target */
	double probability; /* of the winning class */
} KnnVote;

/* The model that the function's first argument names. */
extern KnnModel *knn_open_model(FunctionCallInfo fcinfo);

/* The same, with an error if it is of the other kind. */
extern KnnModel *knn_open_model_of_kind(FunctionCallInfo fcinfo, bool regression);

/* The second argument as a point, not yet encoded. Its data is NULL if it has no answer. */
extern KnnPoint knn_read_query(FunctionCallInfo fcinfo, KnnModel *model);

/* A class's place in the metadata's classes, or -1. */
extern int knn_class_place(KnnModel *model, int number);

/* What a class's votes are multiplied by. */
extern double knn_class_weight(KnnModel *model, int number);

/* The weighted neighbours of an encoded point. With `own`, it is a stored row of that value. */
extern KnnNeighbors knn_model_neighbors(KnnModel *model, KnnPoint encoded, const double *own);

/* The vote of those neighbours. It lasts until the next search. */
extern KnnVote knn_vote_at(KnnModel *model, KnnPoint encoded, const double *own);

/* Picks the winner of a tally, and calibrates it. */
extern KnnVote knn_decide(KnnModel *model, KbNeighbor *tally, int count);

/* Encodes a point, and takes the vote there. */
extern KnnVote knn_predict_point(KnnModel *model, KnnPoint point);

/* A class's probability under a vote that has an answer. */
extern double knn_probability_of(const KnnModel *model, KnnVote vote, double class_number);

/* Text as a datum of the type of the function's argument, or as it is if there is no such argument.
 */
extern Datum knn_as_type_of(FunctionCallInfo fcinfo, int argument, Datum string);

#endif
