# `make` and `make install` are plain PGXS. The other targets are described in docs/development.md.
EXTENSION = knn_borel
EXTVERSION = $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" knn_borel.control)
MODULE_big = knn_borel
OBJS = $(patsubst %.c,%.o,$(wildcard src/*.c src/*/*.c src/*/*/*.c))
UPGRADES = $(notdir $(wildcard sql/upgrade/*))
DATA_built = $(patsubst %,sql/knn_borel--%.sql,$(EXTVERSION) $(UPGRADES))
DATA = $(wildcard sql/vector/*)
REGRESS = $(filter-out knn_borel--%,$(basename $(notdir $(sort $(wildcard sql/*.sql)))))
REGRESS_OPTS = --load-extension=knn_borel
EXTRA_CLEAN = $(OBJS:.o=.d) .built-with build

# Distances and stored keys must have the same bits on every CPU: no fused multiply-add.
PG_CPPFLAGS = -Isrc $(if $(findstring sanitize,$(COPT)),,-DNDEBUG)
PG_CFLAGS = -ffp-contract=off -fno-math-errno -Wno-declaration-after-statement -MMD -MP

# The JIT's bitcode would be compiled without PG_CFLAGS.
override with_llvm = no

# These targets install what they need, so they must work before PGXS is there.
STANDALONE = demo test test-all test-frameworks test-packages lint dist deb
.PHONY: $(STANDALONE) FORCE

ifeq ($(filter $(STANDALONE),$(MAKECMDGOALS)),)
PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)

# conda keeps the compiler that PGXS names beside the server.
export PATH := $(PATH):$(bindir)

# Some servers have an -O2 in CPPFLAGS, which comes last.
src/core/%.o src/types/vector%.o src/types/vector.o \
	src/index/tuple.o src/index/search/column_filter.o src/index/cell_builder.o src/storage/lookup.o: override CPPFLAGS += -O3 -fno-wrapv

sql/knn_borel--$(EXTVERSION).sql: $(sort $(wildcard sql/install/*.sql))
	cat $^ > $@

$(UPGRADES:%=sql/knn_borel--%.sql): sql/knn_borel--%.sql: $(wildcard sql/upgrade/*/*.sql)
	cat $(sort $(wildcard sql/upgrade/$*/*.sql)) > $@

# Objects made for another server, or with other flags, are out of date.
$(OBJS): .built-with
.built-with: FORCE
	@echo '$(PGXS) $(VERSION) $(CC) $(COPT)' | cmp -s - $@ || echo '$(PGXS) $(VERSION) $(CC) $(COPT)' > $@

-include $(OBJS:.o=.d)
endif

# The text search needs pgvector, so the server that test-all installed with it is preferred.
demo: export PG_CONFIG ?= $(shell d=/var/tmp/knn_borel-$$(id -u); [ -O $$d ] && [ ! -L $$d ] && ls $$d/pg18/bin/pg_config 2>/dev/null)
demo:
	@test/cluster run -c shared_buffers=512MB -c maintenance_work_mem=512MB docs/demo/run

test:
	@test/run

test-all:
	@test/versions

test-frameworks:
	@VERSIONS="$${VERSIONS:-18}" ONLY=frameworks test/versions

test-packages:
	@test/packages

lint:
	@test/lint $(ONLY)

DIST = $(EXTENSION)-$(EXTVERSION)

dist:
	mkdir -p build && rm -f build/*.zip
	git archive --prefix=$(DIST)/ -o build/$(DIST).zip HEAD

deb: dist
	@test/need unzip build-essential debhelper fakeroot postgresql-server-dev-all
	rm -rf build/deb
	unzip -qd build/deb build/$(DIST).zip
	cd build/deb/$(DIST) && pg_buildext updatecontrol && MAKEFLAGS= dpkg-buildpackage -b -uc
