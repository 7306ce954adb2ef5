/* Values that are held as text, as a CSV file loaded into text columns has them. */
#ifndef KB_LEARN_TEXT_VALUE_H
#define KB_LEARN_TEXT_VALUE_H

/*
 * In lower case, with single spaces between words and none around them, and with no final period.
 * NULL for a blank, or for a word that stands for a missing value, such as NA. The functions below
 * take the result.
 */
extern char *knn_normalize(const char *string, size_t length);

/* Stored in models, so it is the same on every platform and in every encoding. */
extern double knn_level_hash(const char *word);

/* Takes group separators, currency signs, percentages, and times of day, as seconds. */
extern bool knn_parse_number(const char *word, bool decimal_comma, double *x);

/* As 0 or 1. */
extern bool knn_parse_boolean(const char *word, double *x);

/* Days since 2000. A time with a zone is taken in UTC. */
extern bool knn_parse_date(const char *word, bool day_first, double *days);

#endif
