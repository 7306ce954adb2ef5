/* The arguments that are words, and the one setting. */
#ifndef KB_LEARN_OPTIONS_H
#define KB_LEARN_OPTIONS_H

#include "fmgr.h"

#include "core/math/distance.h"

#define KNN_MAX_K 1000000

/* kann.cache_size, in kilobytes. */
extern int knn_cache_size;

extern void knn_define_settings(void);

/* NULL for a NULL argument. */
extern const char *knn_text_argument(FunctionCallInfo fcinfo, int argument);

/*
 * The place of a word in a NULL-ended list, whatever its letter case and the spaces around it.
 * Raises an error that names the argument and lists the choices.
 */
extern int knn_parse_word(const char *argument, const char *word, const char *const *choices);

/* A NULL name gives the default for the kind of vector. */
extern KbMetric knn_parse_metric(const char *name, bool bits);
extern const char *knn_metric_name(KbMetric metric);
extern const char *knn_metric_operator(KbMetric metric);

/* Are the weights by distance? */
extern bool knn_parse_weights(const char *name);
extern const char *knn_weights_name(bool by_distance);

extern int knn_check_k(int k);

#endif
