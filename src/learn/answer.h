/* Seated voters, as the results of SQL functions. With no voters: NULL, or no rows. */
#ifndef KB_LEARN_ANSWER_H
#define KB_LEARN_ANSWER_H

#include "access/call.h"
#include "learn/finder.h"

/* The winning label as text; for a source of targets, their mean as text. */
extern Datum knn_answer_label(FunctionCallInfo fcinfo, const KnnSource *source,
							  KnnNeighbors seated);
extern Datum knn_answer_mean(FunctionCallInfo fcinfo, KnnNeighbors seated);
extern Datum knn_answer_probabilities(FunctionCallInfo fcinfo, const KnnSource *source,
									  KnnNeighbors seated);

extern Datum knn_value_text(const KnnSource *source, double value);

#endif
