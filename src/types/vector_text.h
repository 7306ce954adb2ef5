/* Reads a vector from text, as other programs print it. */
#ifndef KB_TYPES_VECTOR_TEXT_H
#define KB_TYPES_VECTOR_TEXT_H

/*
 * A float8[] from an array literal, JSON, pgvector's output, Python's, NumPy's or PyTorch's
 * printing, or bare numbers. Like any array it may be empty or hold NULL, NaN and infinity, which
 * kb_vector refuses.
 */
extern Datum kb_parse_vector(const char *string);

#endif
