/* What the core needs from its caller: memory and an interrupt check. */
#ifndef KB_CORE_ALLOCATOR_H
#define KB_CORE_ALLOCATOR_H

#include <stddef.h>

/* Any of these may leave by longjmp, so the core holds no resource but memory from `alloc`. */
typedef struct KbAllocator
{
	void *(*alloc)(size_t bytes); /* zeroed, never NULL */
	void (*release)(void *memory);
	void (*check_interrupts)(void); /* called often in long loops */
} KbAllocator;

#endif
