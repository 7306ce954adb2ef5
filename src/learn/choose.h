/* Decides which columns of a table a model uses, and how it reads them. */
#ifndef KB_LEARN_CHOOSE_H
#define KB_LEARN_CHOOSE_H

#include "learn/metadata.h"
#include "learn/sample.h"

/*
 * Fills in the metadata's schema, and the request's features and id where they are missing. Reports
 * the columns that it leaves out. SPI must be connected.
 */
extern KnnSample *knn_choose_columns(Oid table, KnnMetadata *metadata, List *exclude);

/* label_checks.c: warns of a label that would make a model useless without any error. */
extern void knn_check_label(const KnnSchema *schema, const KnnSample *sample);

/* What profile.c learns of a column by reading all of it. */
typedef struct KnnProfile
{
	KbColumn source;
	KnnColumn *column;
	bool wordy; /* is it text of several words a value? */
	bool blank; /* is it text with no values? */
} KnnProfile;

/* Sets the kind of each text column, and the width of each vector, which is 0 if lengths differ. */
extern void knn_profile_columns(Oid table, KnnProfile *profiles, int count, bool alone);

#endif
