EXTENSION = knn_borel
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" knn_borel.control)
MODULE_big = knn_borel
OBJS = $(patsubst %.c,%.o,$(wildcard src/*.c src/*/*.c))
DATA_built = sql/knn_borel--$(EXTVERSION).sql
REGRESS = $(filter-out knn_borel--%,$(basename $(notdir $(sort $(wildcard sql/*.sql)))))
REGRESS_OPTS = --load-extension=knn_borel
EXTRA_CLEAN = $(OBJS:.o=.d)

# Distances and stored keys must have the same bits on every CPU: no fused multiply-add.
PG_CPPFLAGS = -Isrc
PG_CFLAGS = -ffp-contract=off -fno-math-errno -Wno-declaration-after-statement -MMD -MP

# The JIT's bitcode would be compiled without PG_CFLAGS.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

src/core/%.o: CFLAGS += -O3

$(DATA_built): $(sort $(wildcard sql/install/*.sql))
	cat $^ > $@

-include $(OBJS:.o=.d)
