/* Type descriptors: the one place that knows which SQL types are vectors, and how to read them. */
#ifndef KB_TYPES_VECTOR_TYPE_H
#define KB_TYPES_VECTOR_TYPE_H

#include "fmgr.h"

typedef struct KbVectorType
{
	bool bits; /* is a value a string of bits, rather than of numbers? */

	/*
	 * Returns a value's doubles or packed bits, and in *length their count. They may lie in the
	 * value itself or in the current context. Raises an error for a value that is no valid vector.
	 */
	const void *(*view)(Datum value, int *length);

	/* Would `view` accept the value? NULL if the type has no other values. */
	bool (*is_valid)(Datum value);

	/* The inverse of `view`, in the current context. Only for pgvector's types of numbers. */
	Datum (*make)(const double *x, int length);
} KbVectorType;

/*
 * The descriptor of an array of numbers, of bitvec, bit or varbit, of pgvector's vector or halfvec,
 * or of a domain over one of these. NULL for any other type.
 */
extern const KbVectorType *kb_vector_type(Oid type);

/* For the types that callers know statically. */
extern const KbVectorType kb_array_type, kb_bitvec_type, kb_varbit_type, kb_pgvector_type,
	kb_halfvec_type;

/*
 * A C function's link symbol, or NULL for a function in another language. An extension's objects
 * have no fixed OID or schema, and only a superuser can name a symbol.
 */
extern const char *kb_c_symbol(Oid function);

/* Is this the cast of a vector or a halfvec to float8[]? */
extern bool kb_is_widening_cast(Oid function);

#endif
