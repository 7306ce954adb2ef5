#ifndef KB_BITVEC_H
#define KB_BITVEC_H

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

/* A bitvec of zeros. Raises an error if the length is out of range. */
extern BitVec *kb_bitvec_new(int bits);

#endif
