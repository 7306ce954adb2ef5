/* Numbers the labels of any type that has equality, from 0, in the order of their arrival. */
#ifndef KB_LEARN_CLASSES_H
#define KB_LEARN_CLASSES_H

#include "fmgr.h"

#include "core/learn/vote.h"

typedef struct KnnClasses KnnClasses;

/* Lives in the current memory context. Raises an error for a type without equality. */
extern KnnClasses *knn_classes_new(Oid type, Oid collation);

extern int knn_class_number(KnnClasses *classes, Datum label);
extern int knn_class_count(const KnnClasses *classes);

/* Of equal labels that are spelled differently (1.0 and 1.00), always the same one. */
extern Datum knn_class_label(const KnnClasses *classes, int number);

/* The label as its cast to text gives it. It belongs to `classes`. */
extern text *knn_class_text(KnnClasses *classes, int number);

/* For kb_vote_tally: the type's own order or, if it has none, that of its text. */
extern const KbClassOrder *knn_class_order(const KnnClasses *classes);

#endif
