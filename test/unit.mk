# Builds test/unit/NAME.c, with all of src/core, as build/unit/NAME (under sanitizers) and
# build/unit-arm/NAME (for qemu-user). Run from the top folder.
FLAGS = -g -Wall -Wmissing-prototypes -Isrc -ffp-contract=off -fno-math-errno -MMD -MP $(COPT)
CORE = $(patsubst %.c,%.o,$(wildcard src/core/*/*.c))

define variant
build/$1/objects/%.o: %.c test/unit.mk
	@mkdir -p $$(@D)
	$2 $(FLAGS) -c $$< -o $$@

build/$1/%: build/$1/objects/test/unit/%.o $(addprefix build/$1/objects/,$(CORE))
	$2 $$^ -lm -o $$@
endef

$(eval $(call variant,unit,gcc -O2 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all))
$(eval $(call variant,unit-arm,aarch64-linux-gnu-gcc -O3 -static))

.SECONDARY:
MAKEFLAGS += --no-builtin-rules
%.d: ;
-include $(wildcard build/unit*/objects/*/*/*.d build/unit*/objects/*/*/*/*.d)
