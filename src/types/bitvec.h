/* The stored form of a bitvec, and a view of its bits. */
#ifndef KB_TYPES_BITVEC_H
#define KB_TYPES_BITVEC_H

#include "fmgr.h"

#define BITVEC_MAX_BITS 65536
#define BITVEC_FORMAT 1

/* The stored form. Bit 0 is the high bit of data[0]; the last byte's spare bits are zero. */
typedef struct BitVec
{
	int32 vl_len_;
	uint8 format;
	uint8 spare_bits;
	uint8 data[FLEXIBLE_ARRAY_MEMBER];
} BitVec;

/* A bitvec's bits, wherever they lie. */
typedef struct KbBits
{
	const uint8 *data;
	int bits;
	int bytes;
} KbBits;

/* Points into the value, which is copied (in the current context) only if it is toasted. */
extern KbBits kb_bits(Datum value);

/* The same for argument 0 or 1 of a function. Takes over fn_extra, as kb_detoast_argument does. */
extern KbBits kb_bits_argument(FunctionCallInfo fcinfo, int argument);

/* A bitvec of the first `bits` bits of `data`. Raises an error if the length is out of range. */
extern BitVec *kb_bitvec_copy(const uint8 *data, int64 bits);

/* Raises the error for a length out of range. */
extern void kb_check_bit_length(int64 bits);

/* A bitvec of zeros. Raises an error if the length is out of range. */
extern BitVec *kb_bitvec_new(int bits);

#endif
