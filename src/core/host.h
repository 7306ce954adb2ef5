/* What the core asks of its caller: memory and cancellation. */
#ifndef KB_HOST_H
#define KB_HOST_H

#include <stddef.h>

/* Any of these may leave by longjmp, so the core holds nothing but memory from `alloc`. */
typedef struct KbHost
{
	void *(*alloc)(size_t bytes); /* zeroed, never NULL */
	void (*release)(void *memory);
	void (*poll)(void); /* called often in long loops */
} KbHost;

#endif
