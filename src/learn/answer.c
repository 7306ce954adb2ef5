#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"

#include "learn/answer.h"

Datum
knn_value_text(const KnnSource *source, double value)
{
	if (source->classes == NULL)
		return CStringGetTextDatum(float8out_internal(value));
	return datumCopy(PointerGetDatum(kb_class_text(source->classes, (int) value)), false, -1);
}

Datum
knn_answer_label(FunctionCallInfo fcinfo, const KnnSource *source, KnnNeighbors seated)
{
	if (seated.count == 0)
		PG_RETURN_NULL();
	if (source->classes == NULL)
		return knn_value_text(source, kb_vote_mean(seated.voters, seated.count));
	kb_vote_tally(seated.voters, seated.count, kb_class_order(source->classes));
	return knn_value_text(source, seated.voters[0].value);
}

Datum
knn_answer_mean(FunctionCallInfo fcinfo, KnnNeighbors seated)
{
	if (seated.count == 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(kb_vote_mean(seated.voters, seated.count));
}

Datum
knn_answer_probabilities(FunctionCallInfo fcinfo, const KnnSource *source, KnnNeighbors seated)
{
	kb_begin_rows(fcinfo);
	if (seated.count > 0)
		seated.count = kb_vote_tally(seated.voters, seated.count, kb_class_order(source->classes));
	for (int i = 0; i < seated.count; i++)
		kb_add_row(fcinfo,
				   (Datum[]){knn_value_text(source, seated.voters[i].value),
							 Float8GetDatum(seated.voters[i].weight)},
				   (bool[2]){false});
	return (Datum) 0;
}
