/* Detoasting a function's argument once, when call after call passes the same one. */
#ifndef KB_TYPES_DETOAST_H
#define KB_TYPES_DETOAST_H

#include "fmgr.h"

/*
 * Argument 0 or 1, which is compressed or external, in plain form. It is valid until the
 * function returns. Takes over fn_extra.
 */
extern struct varlena *kb_detoast_argument(FunctionCallInfo fcinfo, int argument);

#endif
