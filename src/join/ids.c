/* The ids in a join's result: keeping, ordering and converting them. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "join/ids.h"

JoinIds
join_ids(Oid type, Oid collation, Oid result_type)
{
	JoinIds ids = {lookup_type_cache(type, TYPECACHE_CMP_PROC_FINFO), collation};
	Oid function;
	bool varlena;

	if (result_type == type || result_type == getBaseType(type))
		return ids;
	getTypeOutputInfo(type, &function, &varlena);
	fmgr_info(function, &ids.output);
	if (result_type == TEXTOID)
		return ids;
	if (!can_coerce_type(1, &type, &result_type, COERCION_IMPLICIT))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the id column is of type %s, not %s", format_type_be(type),
					   format_type_be(result_type)));
	getTypeInputInfo(result_type, &function, &ids.input_parameter);
	fmgr_info(function, &ids.input);
	return ids;
}

NullableDatum
join_copy_id(const JoinIds *ids, NullableDatum id, MemoryContext context)
{
	MemoryContext caller;

	if (id.isnull || ids->type->typbyval)
		return id;
	if (ids->type->typlen == -1)
		id.value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(id.value));
	caller = MemoryContextSwitchTo(context);
	id.value = datumCopy(id.value, false, ids->type->typlen);
	MemoryContextSwitchTo(caller);
	return id;
}

Datum
join_result_id(JoinIds *ids, NullableDatum id)
{
	char *string;

	if (id.isnull || !OidIsValid(ids->output.fn_oid))
		return id.value;
	string = OutputFunctionCall(&ids->output, id.value);
	return OidIsValid(ids->input.fn_oid)
			   ? InputFunctionCall(&ids->input, string, ids->input_parameter, -1)
			   : CStringGetTextDatum(string);
}

/* NULL ids come last, as in ORDER BY. */
static bool
comes_after(JoinIds *ids, NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return a.isnull;
	return OidIsValid(ids->type->cmp_proc) &&
		   DatumGetInt32(
			   FunctionCall2Coll(&ids->type->cmp_proc_finfo, ids->collation, a.value, b.value)) > 0;
}

void
join_add_pair(JoinIds *ids, ReturnSetInfo *result, NullableDatum a, NullableDatum b,
			  double distance)
{
	const bool swap = comes_after(ids, a, b);
	const NullableDatum first = swap ? b : a, second = swap ? a : b;

	CHECK_FOR_INTERRUPTS();
	tuplestore_putvalues(result->setResult, result->setDesc,
						 (Datum[]){join_result_id(ids, first), join_result_id(ids, second),
								   Float8GetDatum(distance)},
						 (bool[]){first.isnull, second.isnull, false});
}
