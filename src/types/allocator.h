/* The core's allocator, implemented by the server. */
#ifndef KB_TYPES_ALLOCATOR_H
#define KB_TYPES_ALLOCATOR_H

#include "core/allocator.h"

/* Allocates in the current memory context, and checks for query cancellation. */
extern const KbAllocator kb_palloc;

#endif
