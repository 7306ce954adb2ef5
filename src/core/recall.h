/* The default of kann.recall. The classifiers take a lower setting as a request to approximate. */
#ifndef KB_RECALL_H
#define KB_RECALL_H

#define KB_DEFAULT_RECALL 0.98

#endif
