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
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "learn/model_table.h"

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
stored_column(const KnnTraining *training, int column)
{
	const KnnRequest *request = &training->metadata->request;

	if (column == COLUMN_ID)
		return request->id ? kb_column(training->table, request->id)
						   : (KbColumn){.base_type = TEXTOID};
	if (column == COLUMN_LABEL)
		return request->score == KNN_RMSE ? (KbColumn){.base_type = FLOAT8OID}
										  : kb_column(training->table, request->label);
	if (column == COLUMN_METADATA)
		return (KbColumn){.base_type = knn_metadata_type(training->fcinfo)};
	return (KbColumn){.base_type = training->metadata->schema.bits
									   ? kb_own_type(training->fcinfo, "bitvec")
									   : FLOAT8ARRAYOID};
}

static char *
column_definition(const KnnTraining *training, int place)
{
	const KbColumn column = stored_column(training, place);
	char *type = format_type_with_typemod(column.base_type, -1);

	if (!OidIsValid(column.collation) || column.collation == get_typcollation(column.base_type))
		return type;
	return psprintf("%s COLLATE %s", type, generate_collation_name(column.collation));
}

Oid
knn_create_model(const KnnTraining *training, Oid schema, const char *name)
{
	const char *table = quote_qualified_identifier(get_namespace_name(schema), name);
	Oid model;

	/* Vectors stay in their rows, uncompressed, as long as they fit a page. */
	run(psprintf(
		"CREATE TABLE %s (id %s, features %s, label %s, recipe %s) WITH (toast_tuple_target = %d)",
		table, column_definition(training, COLUMN_ID), column_definition(training, COLUMN_FEATURES),
		column_definition(training, COLUMN_LABEL), column_definition(training, COLUMN_METADATA),
		(int) MaxHeapTupleSize));
	run(psprintf(
		"ALTER TABLE %s ALTER features SET STORAGE EXTERNAL, ALTER features SET STATISTICS 0, ALTER recipe SET STORAGE EXTERNAL",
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
	const KnnTraining *training;
	Relation table;
	TupleTableSlot *slot;
	BulkInsertState bulk;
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

static void
write_example(void *state, const KnnExample *example)
{
	Writer *writer = state;
	const KnnTraining *training = writer->training;
	const KbTrees *trees = &training->metadata->trees;
	KbClasses *classes = training->sample->classes;
	Datum features;

	if (example->point.data == NULL)
		return;
	if (training->tuning.folds != NULL)
		trees = knn_trees_for_row(training->tuning.folds, example->point,
								  classes ? kb_class_number(classes, example->label)
										  : DatumGetFloat8(example->label));
	features = knn_point_datum(training->metadata->schema.bits,
							   knn_encode(training->metadata, trees, example->point));
	write_row(writer, (Datum[]){example->id.value, features, example->label, 0},
			  (bool[]){example->id.isnull, false, false, true});
	if (++writer->rows % PROGRESS_ROWS == 0)
		ereport(training->progress, errmsg("stored %lld rows", (long long) writer->rows));
}

/* Writing straight to the table is sound only while it is as knn_create_model made it. */
static void
check_columns(const Writer *writer)
{
	TupleDesc descriptor = RelationGetDescr(writer->table);
	bool valid = writer->table->rd_rel->relkind == RELKIND_RELATION &&
				 !writer->table->rd_rel->relispartition && descriptor->natts == COLUMN_COUNT &&
				 descriptor->constr == NULL;

	for (int i = 0; valid && i < COLUMN_COUNT; i++)
		valid =
			TupleDescAttr(descriptor, i)->atttypid == stored_column(writer->training, i).base_type;
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the columns of model \"%s\" no longer match those of \"%s\"",
					   RelationGetRelationName(writer->table),
					   get_rel_name(writer->training->table)),
				errdetail("A type has changed, or the model has gained a column or a constraint."),
				errhint("Drop the model and train it again."));
}

static char *
operator_class(KbMetric metric)
{
	return psprintf("%s_%s_ops", kb_metric_on_bits(metric) ? "bitvec" : "float8",
					kb_metric_name(metric));
}

/* Selects from the model's indexes `c` that are as knn_fill_model makes them for this metric. */
static char *
own_indexes_sql(const KnnTraining *training, KbMetric metric, const char *select)
{
	return psprintf(
		"SELECT %s FROM pg_catalog.pg_index i, pg_catalog.pg_class c, pg_catalog.pg_opclass o "
		"WHERE i.indrelid OPERATOR(pg_catalog.=) '%u' AND c.oid OPERATOR(pg_catalog.=) i.indexrelid "
		"AND c.relam OPERATOR(pg_catalog.=) '%u' AND o.oid OPERATOR(pg_catalog.=) i.indclass[0] "
		"AND o.opcname OPERATOR(pg_catalog.=) '%s' AND i.indnatts OPERATOR(pg_catalog.=) 1 "
		"AND i.indpred IS NULL AND i.indexprs IS NULL AND c.reloptions IS NULL "
		"AND c.relname OPERATOR(pg_catalog.~) '_features_idx[0-9]*$' ORDER BY c.relname LIMIT 1",
		select, training->model, get_index_am_oid("kann", false), operator_class(metric));
}

int64
knn_fill_model(const KnnTraining *training, const KnnCandidate *earlier)
{
	KnnMetadata *metadata = training->metadata;
	const KbMetric metric = metadata->candidates[0].metric;
	const char *table = kb_table_sql(training->model);
	Writer writer = {training};

	ereport(training->progress, errmsg("storing the model's rows"));
	if (earlier != NULL)
		run(psprintf("TRUNCATE ONLY %s", table));
	/* Every other index stays, and is rebuilt. */
	if (earlier != NULL && earlier->metric != metric)
		run_each(own_indexes_sql(training, earlier->metric,
								 "pg_catalog.format('DROP INDEX %s', c.oid::pg_catalog.regclass)"));

	writer.table = table_open(training->model, AccessExclusiveLock);
	check_columns(&writer);
	writer.slot = MakeSingleTupleTableSlot(RelationGetDescr(writer.table), &TTSOpsVirtual);
	writer.bulk = GetBulkInsertState();
	write_row(&writer, (Datum[]){0, 0, 0, knn_metadata_datum(training->fcinfo, metadata)},
			  (bool[]){true, true, true, false});
	knn_scan_examples(&metadata->schema,
					  &(KnnExampleScan){training->table, training->sample->classes == NULL, NULL,
										stored_column(training, COLUMN_ID).sql, write_example,
										&writer});
	FreeBulkInsertState(writer.bulk);
	ExecDropSingleTupleTableSlot(writer.slot);
	table_finish_bulk_insert(writer.table, TABLE_INSERT_SKIP_FSM | TABLE_INSERT_FROZEN);
	table_close(writer.table, NoLock);
	MemoryContextDelete(training->sample->context);

	ereport(training->progress, errmsg("indexing %lld rows", (long long) writer.rows));
	run(psprintf(earlier ? "REINDEX TABLE %s"
						 : "CREATE INDEX ON %s ((true)) WHERE features IS NULL",
				 table));
	run(own_indexes_sql(training, metric, "c.oid"));
	if (SPI_processed == 0)
		run(psprintf("CREATE INDEX ON %s USING kann (features %s.%s)", table,
					 kb_schema_sql(training->fcinfo), operator_class(metric)));
	return writer.rows;
}
