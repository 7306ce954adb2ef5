/* Reading the arguments that the Borel functions share. */
#ifndef BOREL_ARGUMENTS_H
#define BOREL_ARGUMENTS_H

#include "executor/spi.h"
#include "fmgr.h"

#include "core/borel_map.h"
#include "types/vector.h"

/* A bound given as text, as it was last parsed. */
typedef struct BorelTextBound
{
	text *source;
	Datum value;
	Oid type;
} BorelTextBound;

typedef struct BorelPlan
{
	char *sql;
	SPIPlanPtr plan;
	MemoryContextCallback cleanup;
} BorelPlan;

/* What one call site keeps from call to call, in fn_extra. */
typedef struct BorelSite
{
	Oid bound_type;
	BorelTextBound text_bounds[2];
	FmgrInfo fetched; /* for kb_detoast_argument, which needs an fn_extra to itself */
	BorelPlan plans[2];
} BorelSite;

extern BorelSite *borel_site(FunctionCallInfo fcinfo);

/* `scale` may point into `numbers`, so this is not to be copied. */
typedef struct BorelBounds
{
	KbUnitScale scale;
	int dims; /* 0 if one pair of numbers serves every coordinate */
	double numbers[2];
} BorelBounds;

/* Reads lo and hi, which are arguments `first` and `first + 1`: arrays, numbers or text. */
extern void borel_bounds(FunctionCallInfo fcinfo, int first, BorelBounds *bounds);

/* A vector that must be as long as `dims`, unless that is 0. `other` names what has `dims`. */
extern KbVector borel_vector(Datum value, int dims, const char *other);

/* Raises an error if any lo is above its hi. `prefix` goes before both names. */
extern void borel_check_order(const double *lo, const double *hi, int count, const char *prefix);

extern int borel_int_within(FunctionCallInfo fcinfo, int argument, const char *name, int least,
							int greatest);

extern const KbMap *borel_map_argument(FunctionCallInfo fcinfo, int argument);

/* The space that a `metric` argument names. */
extern KbMapSpace borel_space(FunctionCallInfo fcinfo, int argument);

/* A float8[] whose elements the caller fills in through *x. */
extern Datum borel_new_vector(int dims, double **x);

#endif
