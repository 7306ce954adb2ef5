#ifndef KB_TYPES_HOST_H
#define KB_TYPES_HOST_H

#include "core/host.h"

/* The server as the core's host: the current memory context, and query cancellation. */
extern const KbHost kb_server;

#endif
