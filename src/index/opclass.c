/* Operator classes: their metric, their ball operator, and their validation. */
#include "postgres.h"

#include "access/amvalidate.h"
#include "access/htup_details.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_opclass.h"
#include "executor/executor.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "index/am.h"
#include "types/vector.h"

extern Datum knn_l2_distance(PG_FUNCTION_ARGS), knn_cosine_distance(PG_FUNCTION_ARGS),
	knn_negative_inner_product(PG_FUNCTION_ARGS), knn_l1_distance(PG_FUNCTION_ARGS),
	bitvec_hamming(PG_FUNCTION_ARGS), bitvec_jaccard(PG_FUNCTION_ARGS);

/* Returns -1 for a function that is none of the distances. */
static int
metric_of(const FmgrInfo *function)
{
	static const PGFunction distances[] = {
		[KB_L2] = knn_l2_distance,
		[KB_COSINE] = knn_cosine_distance,
		[KB_INNER] = knn_negative_inner_product,
		[KB_L1] = knn_l1_distance,
		[KB_HAMMING] = bitvec_hamming,
		[KB_JACCARD] = bitvec_jaccard,
	};

	for (int metric = 0; metric < (int) lengthof(distances); metric++)
		if (function->fn_addr == distances[metric])
			return metric;
	return -1;
}

KbMetric
kann_metric(Relation index)
{
	int metric = metric_of(index_getprocinfo(index, 1, KANN_DISTANCE_PROC));

	if (metric < 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
						errmsg("the operator class of index \"%s\" has no distance that kann knows",
							   RelationGetRelationName(index))));
	return metric;
}

bool
kann_read_ball(Datum datum, KannBall *ball)
{
	HeapTupleHeader fields = DatumGetHeapTupleHeader(datum);
	bool null[3];

	ball->centroid = GetAttributeByNum(fields, 1, &null[0]);
	datum = GetAttributeByNum(fields, 2, &null[1]);
	ball->radius = null[1] ? 0 : DatumGetFloat8(datum);
	ball->metric = DatumGetInt32(GetAttributeByNum(fields, 3, &null[2]));
	return !null[0] && !null[1] && !null[2];
}

static bool
in_ball(FunctionCallInfo fcinfo, KbMetric first, KbMetric last)
{
	KannBall ball;
	const void *row, *centroid;
	int length, centre_length;

	if (!kann_read_ball(PG_GETARG_DATUM(1), &ball))
		return false;
	if (ball.metric < (int) first || ball.metric > (int) last)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("a ball's metric must be from %d to %d, not %d", first, last,
							   ball.metric)));
	row = kann_datum_data(first, PG_GETARG_DATUM(0), &length);
	centroid = kann_datum_data(first, ball.centroid, &centre_length);
	kb_check_same_length(length, centre_length);
	/* As float8's own <= has it, NaN is the greatest number. */
	return isnan(ball.radius) || kann_distance(ball.metric, row, centroid, length) <= ball.radius;
}

PG_FUNCTION_INFO_V1(kann_float8_in_ball);

Datum
kann_float8_in_ball(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(in_ball(fcinfo, KB_L2, KB_L1));
}

PG_FUNCTION_INFO_V1(kann_bitvec_in_ball);

Datum
kann_bitvec_in_ball(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(in_ball(fcinfo, KB_HAMMING, KB_JACCARD));
}

/* What is wrong with a family's members for this type, or NULL. */
static const char *
find_fault(Oid family, Oid type)
{
	Oid distance = get_opfamily_proc(family, type, type, KANN_DISTANCE_PROC);
	const char *fault = NULL;
	bool orders = false;
	CatCList *operators;
	FmgrInfo function;

	if (!OidIsValid(distance))
		return "lacks its distance function";
	fmgr_info(distance, &function);
	if (metric_of(&function) < 0 ||
		!check_amproc_signature(distance, FLOAT8OID, true, 2, 2, type, type))
		return "has a support function that is no knn_borel distance on its type";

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
