/* Numbers the labels of any type that has equality, from 0, in the order of their arrival. */
#ifndef KB_ACCESS_CLASSES_H
#define KB_ACCESS_CLASSES_H

#include "fmgr.h"

#include "core/learn/vote.h"

typedef struct KbClasses KbClasses;

/* Lives in the current memory context. Raises an error for a type without equality. */
extern KbClasses *kb_classes_new(Oid type, Oid collation);

extern int kb_class_number(KbClasses *classes, Datum label);
extern int kb_class_count(const KbClasses *classes);

/*
 * Of equal labels that are spelled differently (1.0 and 1.00), always the same one. It may be
 * a copy in the current context.
 */
extern Datum kb_class_label(const KbClasses *classes, int number);

/* The label as its cast to text gives it, in the current context. */
extern char *kb_class_string(const KbClasses *classes, int number);

/* The same, made once. It belongs to `classes`. */
extern text *kb_class_text(KbClasses *classes, int number);

/* Compares the labels of two classes. A negative number stands for NULL, which comes last. */
extern int kb_class_compare(const KbClasses *classes, int a, int b);

/* For kb_vote_tally: the type's own order or, if it has none, that of its text. */
extern const KbClassOrder *kb_class_order(const KbClasses *classes);

#endif
