/* The access method's handler, and its settings and options. */
#include "postgres.h"

#include "access/reloptions.h"
#include "utils/guc.h"

#include "core/search/recall.h"
#include "index/am.h"

/* A value set before the library loads is applied when it does, which may be in a parallel plan. */
#define SETTING_FLAGS (GUC_EXPLAIN | GUC_ALLOW_IN_PARALLEL)

typedef struct KannOptions
{
	int32 vl_len_;
	int sketch_bits;
	int repeats;
	int seed;
	int radius;
	int foreign[3];
} KannOptions;

KannEffort kann_effort = {KB_DEFAULT_RECALL, -1, 0.99};

/* pgvector's, which frameworks send. */
static const char *const foreign_options[] = {"m", "ef_construction", "lists"};

static relopt_kind options_kind;
static char *slack_text;

/* Text, so that it can be "off". */
static bool
parse_slack(const char *text, double *slack)
{
	*slack = -1;
	return pg_strcasecmp(text, "off") == 0 ||
		   (parse_real(text, slack, 0, NULL) && *slack >= 0 && *slack <= 1e6);
}

static bool
check_slack(char **text, void **extra, GucSource source)
{
	double slack;

	GUC_check_errdetail("It must be \"off\" or a number from 0 to 1000000.");
	return parse_slack(*text, &slack);
}

static void
assign_slack(const char *text, void *extra)
{
	parse_slack(text, &kann_effort.slack);
}

void
kann_define_settings(void)
{
	DefineCustomRealVariable("kann.recall",
							 "The share of the true nearest rows that a LIMIT query returns.",
							 "1 is exact.", &kann_effort.recall, KB_DEFAULT_RECALL, 0.01, 1,
							 PGC_USERSET, SETTING_FLAGS, NULL, NULL, NULL);
	DefineCustomStringVariable(
		"kann.slack",
		"Lets a LIMIT query return rows up to (1 + slack) times the true radius away.",
		"Replaces a kann.recall below 1.", &slack_text, "off", PGC_USERSET, SETTING_FLAGS,
		check_slack, assign_slack, NULL);
	DefineCustomRealVariable("kann.confidence", "The chance that a query keeps within kann.slack.",
							 NULL, &kann_effort.confidence, 0.99, 0.01, 1 - 1e-12, PGC_USERSET,
							 SETTING_FLAGS, NULL, NULL, NULL);

	options_kind = add_reloption_kind();
	add_int_reloption(options_kind, "sketch_bits",
					  "Bits in a parity sketch; 0 for none, -1 to choose from the data",
					  KANN_AUTOMATIC, KANN_AUTOMATIC, KANN_MAX_SKETCH_BITS, AccessExclusiveLock);
	add_int_reloption(options_kind, "repeats", "Independent parity sketches for each range", 1, 1,
					  KANN_MAX_REPEATS, AccessExclusiveLock);
	add_int_reloption(options_kind, "seed", "The seed of the sketches", 0, PG_INT32_MIN,
					  PG_INT32_MAX, AccessExclusiveLock);
	add_int_reloption(options_kind, "radius",
					  "The greatest Hamming radius that substring tables serve; -1 for no tables",
					  -1, -1, KB_MAX_SUBSTRING_RADIUS, AccessExclusiveLock);
	for (size_t i = 0; i < lengthof(foreign_options); i++)
		add_int_reloption(options_kind, foreign_options[i], "Ignored", 0, 0, PG_INT32_MAX,
						  AccessExclusiveLock);
}

bytea *
kann_options(Datum options, bool validate)
{
	static const relopt_parse_elt fields[] = {
		{"sketch_bits", RELOPT_TYPE_INT, offsetof(KannOptions, sketch_bits)},
		{"repeats", RELOPT_TYPE_INT, offsetof(KannOptions, repeats)},
		{"seed", RELOPT_TYPE_INT, offsetof(KannOptions, seed)},
		{"radius", RELOPT_TYPE_INT, offsetof(KannOptions, radius)},
		{"m", RELOPT_TYPE_INT, offsetof(KannOptions, foreign[0])},
		{"ef_construction", RELOPT_TYPE_INT, offsetof(KannOptions, foreign[1])},
		{"lists", RELOPT_TYPE_INT, offsetof(KannOptions, foreign[2])},
	};
	KannOptions *parsed = build_reloptions(options, validate, options_kind, sizeof(KannOptions),
										   fields, lengthof(fields));

	for (size_t i = 0; validate && parsed != NULL && i < lengthof(foreign_options); i++)
		if (parsed->foreign[i] != 0)
			ereport(NOTICE, (errmsg("a kann index ignores option \"%s\"", foreign_options[i]),
							 errdetail("It calibrates itself to meet kann.recall.")));
	return (bytea *) parsed;
}

KannParams
kann_initial_params(Relation index)
{
	static const KannOptions defaults = {0, KANN_AUTOMATIC, 1, 0, -1};
	const KannOptions *options =
		index->rd_options ? (const KannOptions *) index->rd_options : &defaults;
	const KbDistanceFunction *function = kann_index_function(index);
	KannParams params = {function->metric,      {0}, 0, options->sketch_bits, options->repeats,
						 (uint64) options->seed};

	/* ALTER INDEX cannot tell the index's type, so an error here would make a rebuild fail. */
	if (!function->type->bits && (params.sketch_bits != KANN_AUTOMATIC || params.repeats != 1))
	{
		ereport(NOTICE, (errmsg("index \"%s\" ignores options \"sketch_bits\" and \"repeats\"",
								RelationGetRelationName(index)),
						 errdetail("They apply only to bit vectors.")));
		params.sketch_bits = KANN_AUTOMATIC;
		params.repeats = 1;
	}
	if (function->metric == KB_HAMMING)
		params.radii = options->radius + 1;
	else if (options->radius >= 0)
		ereport(NOTICE,
				(errmsg("index \"%s\" ignores option \"radius\"", RelationGetRelationName(index)),
				 errdetail("It applies only to Hamming distance.")));
	return params;
}

static bool
kann_property(Oid index, int column, IndexAMProperty property, const char *name, bool *result,
			  bool *isnull)
{
	if (property != AMPROP_DISTANCE_ORDERABLE || column == 0)
		return false;
	*result = column == 1;
	*isnull = false;
	return true;
}

PG_FUNCTION_INFO_V1(kann_handler);

Datum
kann_handler(PG_FUNCTION_ARGS)
{
	IndexAmRoutine *am = makeNode(IndexAmRoutine);

	am->amstrategies = KANN_BALL_STRATEGY;
	am->amsupport = KANN_DISTANCE_PROC;
	am->amcanorderbyop = true;
	am->amcanmulticol = true;
	am->amcaninclude = true;
	am->amoptionalkey = true;
	am->amparallelvacuumoptions = VACUUM_OPTION_PARALLEL_BULKDEL;

	am->ambuild = kann_build;
	am->ambuildempty = kann_build_empty;
	am->ambuildphasename = kann_build_phase_name;
	am->aminsert = kann_insert;
	am->ambulkdelete = kann_bulk_delete;
	am->amvacuumcleanup = kann_vacuum_cleanup;
	am->amcostestimate = kann_cost_estimate;
	am->amoptions = kann_options;
	am->amproperty = kann_property;
	am->amvalidate = kann_validate;
	am->ambeginscan = kann_begin_scan;
	am->amrescan = kann_rescan;
	am->amgetbitmap = kann_get_bitmap;
	am->amendscan = kann_end_scan;
	PG_RETURN_POINTER(am);
}
