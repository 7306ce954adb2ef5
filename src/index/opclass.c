/* Operator classes: their ball operator, and their validation. */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "index/am.h"
#include "types/vector.h"

bool
kann_read_ball(Datum datum, KannBall *ball)
{
	HeapTupleHeader fields = DatumGetHeapTupleHeader(datum);
	bool null[3];

	ball->centre = GetAttributeByNum(fields, 1, &null[0]);
	datum = GetAttributeByNum(fields, 2, &null[1]);
	ball->radius = null[1] ? 0 : DatumGetFloat8(datum);
	ball->metric = DatumGetInt32(GetAttributeByNum(fields, 3, &null[2]));
	return !null[0] && !null[1] && !null[2];
}

static bool
in_ball(FunctionCallInfo fcinfo, const KbVectorType *type, KbMetric first, KbMetric last)
{
	KannBall ball;
	const void *row, *centre;
	int length, centre_length;

	if (!kann_read_ball(PG_GETARG_DATUM(1), &ball))
		return false;
	if (ball.metric < (int) first || ball.metric > (int) last)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("a ball's metric must be from %d to %d, not %d", first, last,
							   ball.metric)));
	row = type->view(PG_GETARG_DATUM(0), &length);
	centre = type->view(ball.centre, &centre_length);
	kb_check_same_length(length, centre_length);
	/* As float8's own <= has it, NaN is the greatest number. */
	return isnan(ball.radius) || kb_distance(ball.metric, row, centre, length) <= ball.radius;
}

PG_FUNCTION_INFO_V1(kann_float8_in_ball);

Datum
kann_float8_in_ball(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(in_ball(fcinfo, &kb_array_type, KB_L2, KB_L1));
}

PG_FUNCTION_INFO_V1(kann_bitvec_in_ball);

Datum
kann_bitvec_in_ball(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(in_ball(fcinfo, &kb_bitvec_type, KB_HAMMING, KB_JACCARD));
}

/* What is wrong with a family's members for this type, or NULL. */
static const char *
find_fault(Oid family, Oid type)
{
	Oid distance = get_opfamily_proc(family, type, type, KANN_DISTANCE_PROC);
	const KbDistanceFunction *known = kb_distance_function(distance);
	const char *fault = NULL;
	bool orders = false;
	CatCList *operators;
	FmgrInfo function;

	/* The class of filter columns has no members. */
	if (!OidIsValid(distance))
		return type == ANYELEMENTOID ? NULL : "lacks its distance function";
	if (known == NULL || known->form != KB_DISTANCE || known->type != kb_vector_type(type))
		return "has a support function that is no known distance on its type";

	operators = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(family));
	for (int i = 0; i < operators->n_members; i++)
	{
		Form_pg_amop op = (Form_pg_amop) GETSTRUCT(&operators->members[i]->tuple);

		if (op->amopstrategy == KANN_ORDER_STRATEGY)
		{
			orders = true;
			if (op->amoppurpose != AMOP_ORDER || get_opcode(op->amopopr) != distance ||
				!opfamily_can_sort_type(op->amopsortfamily, FLOAT8OID))
				fault = "has an operator 1 that does not order by its distance";
		}
		else
		{
			fmgr_info(get_opcode(op->amopopr), &function);
			if (op->amoppurpose != AMOP_SEARCH || op->amoplefttype != type ||
				(function.fn_addr != kann_float8_in_ball &&
				 function.fn_addr != kann_bitvec_in_ball))
				fault = "has an operator 2 that is not the ball operator";
		}
	}
	ReleaseCatCacheList(operators);
	return orders ? fault : "lacks its ordering operator";
}

bool
kann_validate(Oid opclass)
{
	HeapTuple tuple = SearchSysCache1(CLAOID, ObjectIdGetDatum(opclass));
	Form_pg_opclass form;
	const char *fault;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for operator class %u", opclass);
	form = (Form_pg_opclass) GETSTRUCT(tuple);
	fault = find_fault(form->opcfamily, form->opcintype);
	if (fault != NULL)
		ereport(INFO, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					   errmsg("operator class \"%s\" of access method kann %s",
							  NameStr(form->opcname), fault)));
	ReleaseSysCache(tuple);
	return fault == NULL;
}
