/*
 * knn_vector: a client's parameter as float8[]. A cast to float8[] is no function call, so
 * postgres_fdw does not send it to a shard; from text it is not even folded into a constant.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "types/vector.h"
#include "types/vector_text.h"
#include "types/vector_type.h"

PG_FUNCTION_INFO_V1(knn_vector_from_text);
Datum
knn_vector_from_text(PG_FUNCTION_ARGS)
{
	return kb_parse_vector(text_to_cstring(PG_GETARG_TEXT_PP(0)));
}

PG_FUNCTION_INFO_V1(knn_vector_from_array);
Datum
knn_vector_from_array(PG_FUNCTION_ARGS)
{
	const Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	double *x;

	if (kb_vector_type(type) != &kb_array_type)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("type %s is not an array of numbers", format_type_be(type)),
				errhint("Cast it to double precision[]."));

	const KbVector vector = kb_vector(PG_GETARG_DATUM(0));
	const Datum result = kb_vector_new(vector.dims, &x);

	memcpy(x, vector.x, sizeof(double) * vector.dims);
	return result;
}
