/* The default of kann.recall. The classifiers take a lower setting as a request to approximate. */
#ifndef KB_CORE_SEARCH_RECALL_H
#define KB_CORE_SEARCH_RECALL_H

#define KB_DEFAULT_RECALL 0.98

#endif
