/* The arguments and the results that the SQL functions on tables have in common. */
#ifndef KB_ACCESS_CALL_H
#define KB_ACCESS_CALL_H

#include "fmgr.h"

#include "core/math/distance.h"

#define KB_MAX_K 1000000

/* NULL for a NULL argument. */
extern const char *kb_text_argument(FunctionCallInfo fcinfo, int argument);

/*
 * The place of a word in a NULL-ended list, whatever its letter case and the spaces around it.
 * Raises an error that names the argument and lists the choices.
 */
extern int kb_parse_word(const char *argument, const char *word, const char *const *choices);

/* Any metric but KB_INNER. A NULL name gives the default for the kind of vector. */
extern KbMetric kb_parse_metric(const char *name, bool bits);

/* The same, or KB_INNER. */
extern KbMetric kb_parse_any_metric(const char *name, bool bits);

extern const char *kb_metric_name(KbMetric metric);
extern const char *kb_metric_operator(KbMetric metric);

/* Returns k, or raises an error unless it is between 1 and KB_MAX_K. */
extern int kb_check_k(int k);

/* The result of a set-returning function, in materialize mode. */
extern void kb_begin_rows(FunctionCallInfo fcinfo);
extern void kb_add_row(FunctionCallInfo fcinfo, const Datum *values, const bool *nulls);

#endif
