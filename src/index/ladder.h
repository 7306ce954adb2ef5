/* The parity sketches of bit vectors: rung j of the ladder has range 4^j. */
#ifndef KB_INDEX_LADDER_H
#define KB_INDEX_LADDER_H

#include "index/tuple.h"

/* Writes rung_words words. */
extern void kann_sketch(const KannDescriptor *desc, int rung, const uint8 *bits, uint32 *sketch);

/* Completes the tuples of a cell of this variant, if it has a ladder. */
extern void kann_encode_rungs(const KannDescriptor *desc, int variant, char *tuples, int count);

/* Chooses the ladder of a leaf of bit vectors from its rows, and sketches them. */
extern void kann_add_ladder(const KannDescriptor *desc, KannCellBuilder *builder);

#endif
