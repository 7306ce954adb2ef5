/* A query given as a row, whose columns are matched to a model's by name. */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "learn/row_query.h"

struct KnnRowQuery
{
	List *features;
	Oid vector_type;
	MemoryContext context;

	/* For the type of the last row. */
	TupleDesc descriptor;
	bool whole_vector; /* is the one feature a vector column? */
	int *columns;
	ExprState **casts; /* NULL where the type is right already */
	Datum *values;
	bool *nulls;
};

KnnRowQuery *
knn_row_query_new(List *features, Oid vector_type)
{
	KnnRowQuery *query = palloc0(sizeof *query);

	query->features = features;
	query->vector_type = vector_type;
	query->context = CurrentMemoryContext;
	query->columns = palloc(list_length(features) * sizeof(int));
	query->casts = palloc(list_length(features) * sizeof(ExprState *));
	return query;
}

static int
find_column(TupleDesc descriptor, const char *name)
{
	for (int exact = 1; exact >= 0; exact--)
		for (int i = 0; i < descriptor->natts; i++)
		{
			Form_pg_attribute column = TupleDescAttr(descriptor, i);

			if (!column->attisdropped &&
				(exact ? strcmp : pg_strcasecmp)(NameStr(column->attname), name) == 0)
				return i;
		}
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("the query row has no column \"%s\", which the model needs", name));
}

static Node *
cast_to(Node *value, Oid type)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

static ExprState *
plan_cast(Form_pg_attribute column, Oid type)
{
	CaseTestExpr *input = makeNode(CaseTestExpr);
	Node *value = (Node *) input;

	if (column->atttypid == type)
		return NULL;
	input->typeId = column->atttypid;
	input->typeMod = -1;
	if (type == FLOAT8ARRAYOID && kb_vector_type(column->atttypid) != NULL &&
		kb_vector_type(column->atttypid) != &kb_array_type)
		value = cast_to(value, FLOAT4ARRAYOID);
	value = cast_to(value, type);
	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of the query row has type %s, not %s",
					   NameStr(column->attname), format_type_be(column->atttypid),
					   format_type_be(type)));
	return ExecInitExpr((Expr *) value, NULL);
}

static void
match_columns(KnnRowQuery *query, HeapTupleHeader row)
{
	MemoryContext caller = MemoryContextSwitchTo(query->context);
	TupleDesc descriptor =
		lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));

	for (int i = 0; i < list_length(query->features); i++)
	{
		Form_pg_attribute column;
		Oid type;

		query->columns[i] = find_column(descriptor, list_nth(query->features, i));
		column = TupleDescAttr(descriptor, query->columns[i]);
		type = getBaseType(column->atttypid);
		query->whole_vector = query->vector_type != FLOAT8ARRAYOID ||
							  (list_length(query->features) == 1 && kb_vector_type(type) != NULL);
		query->casts[i] = plan_cast(column, query->whole_vector ? query->vector_type : FLOAT8OID);
	}
	query->values = palloc(descriptor->natts * sizeof(Datum));
	query->nulls = palloc(descriptor->natts * sizeof(bool));
	query->descriptor = descriptor;
	MemoryContextSwitchTo(caller);
}

bool
knn_row_vector(KnnRowQuery *query, Datum row, Datum *vector)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	int count = list_length(query->features);
	double *x = palloc(count * sizeof *x);

	if (query->descriptor == NULL ||
		query->descriptor->tdtypeid != HeapTupleHeaderGetTypeId(header) ||
		query->descriptor->tdtypmod != HeapTupleHeaderGetTypMod(header))
		match_columns(query, header);
	heap_deform_tuple(&tuple, query->descriptor, query->values, query->nulls);

	for (int i = 0; i < count; i++)
	{
		Datum value = query->values[query->columns[i]];
		bool null = query->nulls[query->columns[i]];

		if (!null && query->casts[i] != NULL)
		{
			ExprContext input = {.type = T_ExprContext,
								 .ecxt_per_query_memory = query->context,
								 .ecxt_per_tuple_memory = CurrentMemoryContext,
								 .caseValue_datum = value};

			value = ExecEvalExpr(query->casts[i], &input, &null);
		}
		if (null)
			return false;
		if (query->whole_vector)
		{
			*vector = value;
			return true;
		}
		x[i] = DatumGetFloat8(value);
		knn_check_number(list_nth(query->features, i), x[i]);
	}
	*vector = knn_point_array(x, count);
	return true;
}
