/* Which kernel tables this CPU can run. */
#include "core/simd/kernels.h"

const KbKernels *kb_kernels = &kb_kernels_plain;

const KbKernels *
kb_kernels_for(KbIsa isa)
{
#if defined(__x86_64__)
	bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
				__builtin_cpu_supports("bmi2");

	if (isa == KB_ISA_AVX2 && avx2)
		return &kb_kernels_avx2;
	if (isa == KB_ISA_AVX512 && avx2 && __builtin_cpu_supports("avx512vl") &&
		__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
		__builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("avx512vnni"))
		return &kb_kernels_avx512;
#elif defined(__aarch64__)
	if (isa == KB_ISA_NEON)
		return &kb_kernels_neon;
#endif
	return isa == KB_ISA_PLAIN ? &kb_kernels_plain : NULL;
}

const KbKernels *
kb_kernels_best(void)
{
	int isa = KB_ISA_COUNT - 1;

	while (kb_kernels_for((KbIsa) isa) == NULL)
		isa--;
	return kb_kernels_for((KbIsa) isa);
}
