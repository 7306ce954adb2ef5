/* Detoasting a function's argument once, when call after call passes the same one. */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "utils/memutils.h"

#include "types/detoast.h"

/*
 * The last value of one argument. It is known by its stored bytes, the compressed data or the
 * TOAST pointer, and never by its address: a rescan puts a new parameter in the same place.
 */
typedef struct LastValue
{
	MemoryContext context;
	struct varlena *stored; /* NULL until `plain` is complete */
	struct varlena *plain;
} LastValue;

struct varlena *
kb_detoast_argument(FunctionCallInfo fcinfo, int argument)
{
	struct varlena *value = PG_GETARG_RAW_VARLENA_P(argument);
	FmgrInfo *function = fcinfo->flinfo;
	Size size = VARSIZE_ANY(value);
	MemoryContext caller;
	LastValue *last;

	/* A pointer into memory says nothing about what is there now. */
	if (function == NULL || (VARATT_IS_EXTERNAL(value) && !VARATT_IS_EXTERNAL_ONDISK(value)))
		return detoast_attr(value);

	if (function->fn_extra == NULL)
		function->fn_extra = MemoryContextAllocZero(function->fn_mcxt, 2 * sizeof(LastValue));
	last = (LastValue *) function->fn_extra + argument;
	if (last->stored != NULL && VARSIZE_ANY(last->stored) == size &&
		memcmp(last->stored, value, size) == 0)
		return last->plain;

	last->stored = NULL;
	if (last->context == NULL)
		last->context =
			AllocSetContextCreate(function->fn_mcxt, "detoasted vector", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(last->context);
	caller = MemoryContextSwitchTo(last->context);
	last->plain = detoast_attr(value);
	last->stored = memcpy(palloc(size), value, size);
	MemoryContextSwitchTo(caller);
	return last->plain;
}
