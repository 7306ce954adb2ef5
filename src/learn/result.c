/* Weighted neighbours as the result of a SQL function. */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"

#include "learn/search.h"

Datum
knn_value_text(KbClasses *classes, double value)
{
	if (classes == NULL)
		return CStringGetTextDatum(float8out_internal(value));
	return datumCopy(PointerGetDatum(kb_class_text(classes, (int) value)), false, -1);
}

Datum
knn_return_label(FunctionCallInfo fcinfo, KnnNeighbors weighted)
{
	if (weighted.count == 0)
		PG_RETURN_NULL();
	if (weighted.classes == NULL)
		return knn_value_text(weighted.classes, kb_vote_mean(weighted.voters, weighted.count));
	kb_vote_tally(weighted.voters, weighted.count, kb_class_order(weighted.classes));
	return knn_value_text(weighted.classes, weighted.voters[0].value);
}

Datum
knn_return_mean(FunctionCallInfo fcinfo, KnnNeighbors weighted)
{
	if (weighted.count == 0)
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(kb_vote_mean(weighted.voters, weighted.count));
}

Datum
knn_return_probabilities(FunctionCallInfo fcinfo, KnnNeighbors weighted)
{
	kb_begin_rows(fcinfo);
	if (weighted.count > 0)
		weighted.count =
			kb_vote_tally(weighted.voters, weighted.count, kb_class_order(weighted.classes));
	for (int i = 0; i < weighted.count; i++)
		kb_add_row(fcinfo,
				   (Datum[]){knn_value_text(weighted.classes, weighted.voters[i].value),
							 Float8GetDatum(weighted.voters[i].weight)},
				   (bool[2]){false});
	return (Datum) 0;
}
