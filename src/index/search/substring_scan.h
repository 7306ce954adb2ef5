/* Hamming radius searches through the substring tables. */
#ifndef KB_INDEX_SEARCH_SUBSTRING_SCAN_H
#define KB_INDEX_SEARCH_SUBSTRING_SCAN_H

#include "index/search/probe.h"

/* The pages that a search of the tables should read; 0 if the cells are to be searched instead. */
extern double kann_substring_pages(const KannIndex *index, double radius);

typedef struct KannSubstringScan KannSubstringScan;

/*
 * Returns a scan in the current context, or NULL if the tables do not serve this search. With
 * `ordered`, rows come by rising distance.
 */
extern KannSubstringScan *kann_substring_scan(KannIndex *index, const KannValue *query,
											  double radius, bool ordered, KannCounts *counts);

/* Gives once each row that may be within the radius, and false after the last. Keeps no pin. */
extern bool kann_substring_next(KannSubstringScan *scan, KannCandidate *candidate);

#endif
