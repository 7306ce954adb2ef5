#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"

#include "learn/options.h"

int knn_cache_size = 1024 * 1024;

static const char *const weights_names[] = {"uniform", "distance", NULL};

void
knn_define_settings(void)
{
	DefineCustomIntVariable(
		"kann.cache_size",
		"The memory in which a classifier may hold its training rows for one statement.", NULL,
		&knn_cache_size, knn_cache_size, 0, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB, NULL, NULL,
		NULL);
}

bool
knn_parse_weights(const char *name)
{
	return kb_parse_word("weights", name, weights_names) == 1;
}

const char *
knn_weights_name(bool by_distance)
{
	return weights_names[by_distance];
}
