/* The arguments that are words, and the one setting. */
#ifndef KB_LEARN_OPTIONS_H
#define KB_LEARN_OPTIONS_H

#include "access/call.h"

/* kann.cache_size, in kilobytes. */
extern int knn_cache_size;

extern void knn_define_settings(void);

/* Are the weights by distance? */
extern bool knn_parse_weights(const char *name);
extern const char *knn_weights_name(bool by_distance);

#endif
