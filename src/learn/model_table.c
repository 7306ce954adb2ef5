/* Creates a model's table, and replaces its rows and its index. */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "learn/model_table.h"
#include "types/vector.h"

#define PROGRESS_ROWS 1000000

enum
{
	COLUMN_ID,
	COLUMN_FEATURES,
	COLUMN_LABEL,
	COLUMN_METADATA,
	COLUMN_COUNT
};

static void
run(const char *sql)
{
	if (SPI_execute(sql, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
}

/* Runs each statement that a catalog query returns. */
static void
run_each(const char *query)
{
	SPITupleTable *statements;

	run(query);
	statements = SPI_tuptable;
	for (uint64 i = 0; i < statements->numvals; i++)
		run(SPI_getvalue(statements->vals[i], statements->tupdesc, 1));
}

/* Beneath any domain, since the metadata row has NULL here. */
static KbColumn
stored_column(const KnnReader *reader, const KnnRequest *request, int column)
{
	if (column == COLUMN_ID && request->id == NULL)
		return (KbColumn){.base_type = TEXTOID};
	if (column == COLUMN_LABEL && reader->classes == NULL)
		return (KbColumn){.base_type = FLOAT8OID};
	return kb_column(reader->table, column == COLUMN_ID ? request->id : request->label);
}

static char *
column_definition(KbColumn column)
{
	char *type = format_type_with_typemod(column.base_type, -1);

	if (!OidIsValid(column.collation) || column.collation == get_typcollation(column.base_type))
		return type;
	return psprintf("%s COLLATE %s", type, generate_collation_name(column.collation));
}

Oid
knn_create_model(const KnnReader *reader, const KnnRequest *request, Oid schema, const char *name)
{
	const char *table = quote_qualified_identifier(get_namespace_name(schema), name);
	Oid model;

	/* Vectors stay in their rows, uncompressed, as long as they fit a page. */
	run(psprintf("CREATE TABLE %s (id %s, features %s, label %s, recipe %s.knn_recipe) "
				 "WITH (toast_tuple_target = %d)",
				 table, column_definition(stored_column(reader, request, COLUMN_ID)),
				 format_type_be(knn_vector_type(reader)),
				 column_definition(stored_column(reader, request, COLUMN_LABEL)), reader->schema,
				 (int) MaxHeapTupleSize));
	run(psprintf(
		"ALTER TABLE %s ALTER features SET STORAGE EXTERNAL, ALTER features SET STATISTICS 0",
		table));
	model = get_relname_relid(name, schema);

	/* Default privileges could show the rows to roles that cannot read the training table. */
	run_each(psprintf(
		"SELECT DISTINCT pg_catalog.format('REVOKE ALL ON %%s FROM %%s', c.oid::pg_catalog.regclass, "
		"CASE WHEN a.grantee OPERATOR(pg_catalog.=) 0 THEN 'PUBLIC' "
		"ELSE a.grantee::pg_catalog.regrole::pg_catalog.text END) "
		"FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a "
		"WHERE c.oid OPERATOR(pg_catalog.=) '%u' AND a.grantee OPERATOR(pg_catalog.<>) c.relowner",
		model));
	return model;
}

typedef struct Writer
{
	const KnnReader *reader;
	const KnnMetadata *metadata;
	Relation table;
	TupleTableSlot *slot;
	BulkInsertState bulk;
	double *work;
	int progress;
	int64 rows;
} Writer;

/*
 * Rows are written frozen, as a materialized view's are, so that a reader whose snapshot is older
 * than a refresh finds the new model and not an empty table.
 */
static void
write_row(Writer *writer, const Datum *values, const bool *nulls)
{
	TupleTableSlot *slot = ExecClearTuple(writer->slot);

	memcpy(slot->tts_values, values, COLUMN_COUNT * sizeof *values);
	memcpy(slot->tts_isnull, nulls, COLUMN_COUNT * sizeof *nulls);
	table_tuple_insert(writer->table, ExecStoreVirtualTuple(slot), GetCurrentCommandId(true),
					   TABLE_INSERT_SKIP_FSM | TABLE_INSERT_FROZEN, writer->bulk);
}

static bool
write_example(void *state, const Datum *values, const bool *nulls)
{
	Writer *writer = state;
	const KbScaling *scaling = &writer->metadata->scaling;
	KnnPoint point = knn_point(writer->reader, values[0]);
	Datum features = values[0];

	kb_check_same_length(point.length, scaling->dims);
	if (writer->reader->classes == NULL)
		knn_check_number(writer->metadata->request.label, DatumGetFloat8(values[1]));
	if (!writer->reader->bits)
		features = knn_point_array(kb_scale(scaling, point.data, writer->work), scaling->out_dims);
	write_row(writer, (Datum[]){values[2], features, values[1], 0},
			  (bool[]){nulls[2], false, false, true});
	if (++writer->rows % PROGRESS_ROWS == 0)
		ereport(writer->progress, errmsg("stored %lld rows", (long long) writer->rows));
	return true;
}

/* Writing straight to the table is sound only while it is as knn_create_model made it. */
static void
check_columns(FunctionCallInfo fcinfo, const Writer *writer)
{
	const KnnRequest *request = &writer->metadata->request;
	TupleDesc descriptor = RelationGetDescr(writer->table);
	Oid types[] = {stored_column(writer->reader, request, COLUMN_ID).base_type,
				   knn_vector_type(writer->reader),
				   stored_column(writer->reader, request, COLUMN_LABEL).base_type,
				   knn_metadata_type(fcinfo)};
	bool valid = writer->table->rd_rel->relkind == RELKIND_RELATION &&
				 !writer->table->rd_rel->relispartition && descriptor->natts == COLUMN_COUNT &&
				 descriptor->constr == NULL;

	for (int i = 0; valid && i < COLUMN_COUNT; i++)
		valid = TupleDescAttr(descriptor, i)->atttypid == types[i];
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the columns of model \"%s\" no longer match those of \"%s\"",
					   RelationGetRelationName(writer->table), get_rel_name(writer->reader->table)),
				errdetail("A type has changed, or the model has gained a column or a constraint."),
				errhint("Drop the model and train it again."));
}

/* The kann index goes too, since the metric may change. */
static void
empty_model(Oid model, const char *table)
{
	run(psprintf("TRUNCATE ONLY %s", table));
	run_each(psprintf(
		"SELECT pg_catalog.format('DROP INDEX %%s', c.oid::pg_catalog.regclass) "
		"FROM pg_catalog.pg_index i, pg_catalog.pg_class c "
		"WHERE i.indrelid OPERATOR(pg_catalog.=) '%u' AND c.oid OPERATOR(pg_catalog.=) i.indexrelid "
		"AND c.relam OPERATOR(pg_catalog.=) '%u'",
		model, get_index_am_oid("kann", false)));
}

int64
knn_fill_model(FunctionCallInfo fcinfo, Oid model, bool is_new, const KnnReader *reader,
			   const KnnMetadata *metadata, int progress)
{
	const char *table = kb_table_sql(model);
	Writer writer = {.reader = reader, .metadata = metadata, .progress = progress};

	ereport(progress, errmsg("storing the model's rows"));
	if (!is_new)
		empty_model(model, table);

	writer.table = table_open(model, AccessExclusiveLock);
	check_columns(fcinfo, &writer);
	writer.slot = MakeSingleTupleTableSlot(RelationGetDescr(writer.table), &TTSOpsVirtual);
	writer.bulk = GetBulkInsertState();
	writer.work = palloc(sizeof(double) * 2 * metadata->scaling.dims);
	write_row(&writer, (Datum[]){0, 0, 0, knn_metadata_datum(fcinfo, metadata)},
			  (bool[]){true, true, true, false});
	kb_read_rows(&(KbQuery){knn_reader_sql(reader, reader->vector)}, write_example, &writer);
	FreeBulkInsertState(writer.bulk);
	ExecDropSingleTupleTableSlot(writer.slot);
	table_finish_bulk_insert(writer.table, TABLE_INSERT_SKIP_FSM | TABLE_INSERT_FROZEN);
	table_close(writer.table, NoLock);

	ereport(progress, errmsg("indexing %lld rows", (long long) writer.rows));
	run(psprintf(is_new ? "CREATE INDEX ON %s ((true)) WHERE features IS NULL" : "REINDEX TABLE %s",
				 table));
	run(psprintf("CREATE INDEX ON %s USING kann (features %s.%s_%s_ops)", table, reader->schema,
				 reader->bits ? "bitvec" : "float8",
				 kb_metric_name(metadata->candidates[0].metric)));
	return writer.rows;
}
