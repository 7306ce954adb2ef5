/* Reading the arguments that the Borel functions share. */
#ifndef KB_BOREL_ARGUMENTS_H
#define KB_BOREL_ARGUMENTS_H

#include "fmgr.h"

#include "access/reader.h"
#include "borel/columns.h"
#include "core/borel/map.h"
#include "types/vector.h"

typedef struct BorelBounds
{
	KbUnitScale scale;
	int dims; /* 0 if one pair of numbers serves every coordinate */
} BorelBounds;

/* The last lo and hi that passed their checks. Nearly every query repeats them on each row. */
typedef struct BorelLastBounds
{
	Oid type;
	MemoryContext context;
	Datum given[2]; /* arrays or text, detoasted; 0 if there are none */
	double numbers[2];
	BorelBounds bounds;
} BorelLastBounds;

/* What one call site keeps from call to call, in fn_extra. */
typedef struct BorelSite
{
	BorelLastBounds last;
	FmgrInfo fetched; /* for kb_detoast_argument, which needs an fn_extra to itself */
	KbKeptPlan plans[2];
	BorelColumns columns; /* of borel_key */
} BorelSite;

extern BorelSite *borel_site(FunctionCallInfo fcinfo);

/* Reads lo and hi, which have type `last->type`, into `last`. Keeps pointers into them. */
extern void borel_take_bounds(BorelLastBounds *last, const Datum values[2]);

/* Reads lo and hi, which are arguments `first` and `first + 1`: arrays, numbers or text. */
extern const BorelBounds *borel_bounds(FunctionCallInfo fcinfo, int first);

/* A vector that must be as long as `dims`, unless that is 0. `other` names what has `dims`. */
extern KbVector borel_vector(Datum value, int dims, const char *other);

extern void borel_check_length(int length, int dims, const char *other);

/* The same for a row's vector. Returns false if it has a NULL coordinate, and so a NULL key. */
extern bool borel_row_vector(Datum value, int dims, const char *other, KbVector *vector);

/* A float8[] that may hold NULL, NaN and infinity. `values` has no place for a NULL. */
typedef struct BorelNumbers
{
	int dims;
	const double *values;
	const bits8 *present; /* or NULL if all are */
} BorelNumbers;

extern BorelNumbers borel_numbers(Datum value);

static inline bool
borel_is_present(BorelNumbers numbers, int i)
{
	return numbers.present == NULL || (numbers.present[i / 8] >> i % 8 & 1);
}

/* Copies a corner of a box, a float8[], with `open` in place of NULL. Returns its length. */
extern int borel_read_corner(Datum value, double open, double **x);

/* Raises an error if any lo is above its hi. `prefix` goes before both names. */
extern void borel_check_order(const double *lo, const double *hi, int count, const char *prefix);

/* These return the number, or raise an error that names it. */
extern double borel_finite(Datum value, const char *name);
extern int borel_int_within(FunctionCallInfo fcinfo, int argument, const char *name, int least,
							int greatest);

/* A toasted map is fetched once for all the calls that pass it. */
extern const KbMap *borel_map_argument(FunctionCallInfo fcinfo, int argument);

/* The space that a `metric` argument names. */
extern KbMapSpace borel_space(FunctionCallInfo fcinfo, int argument);

extern PGDLLEXPORT Datum borel_map_out(PG_FUNCTION_ARGS);

#endif
