/* Loading the library. */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "borel/scan/scan.h"
#include "core/simd/kernels.h"
#include "index/am.h"
#include "learn/search.h"
#include "planner/planner.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

#define KERNEL_AUTO KB_ISA_COUNT

static const struct config_enum_entry kernel_names[] = {
	{"auto", KERNEL_AUTO, false}, {"plain", KB_ISA_PLAIN, false},   {"neon", KB_ISA_NEON, false},
	{"avx2", KB_ISA_AVX2, false}, {"avx512", KB_ISA_AVX512, false}, {NULL, 0, false}};

static int kernel_setting = KERNEL_AUTO;

static bool
check_kernel(int *value, void **extra, GucSource source)
{
	if (*value == KERNEL_AUTO || kb_kernels_for((KbIsa) *value) != NULL)
		return true;
	GUC_check_errdetail("This CPU cannot run those kernels.");
	return false;
}

static void
assign_kernel(int value, void *extra)
{
	kb_kernels = value == KERNEL_AUTO ? kb_kernels_best() : kb_kernels_for((KbIsa) value);
}

static const char *
show_kernel(void)
{
	return kb_kernels->name;
}

void
_PG_init(void)
{
	DefineCustomEnumVariable("kann.kernel", "The instruction set of the inner loops.", NULL,
							 &kernel_setting, KERNEL_AUTO, kernel_names, PGC_USERSET,
							 GUC_ALLOW_IN_PARALLEL, check_kernel, assign_kernel, show_kernel);
	knn_define_settings();
	kann_define_settings();
	MarkGUCPrefixReserved("kann");
	kann_init_descriptor_cache();
	kann_hook_scan_paths();
	kann_hook_join_paths();
	kann_hook_upper_paths();
	borel_hook_scans();
}
