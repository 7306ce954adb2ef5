/* A build's first pass over the table: a sample, and the leaves' centroids from it. */
#ifndef KB_INDEX_BUILD_TRAIN_H
#define KB_INDEX_BUILD_TRAIN_H

#include "nodes/execnodes.h"

#include "core/cluster/kmeans.h"
#include "index/descriptor.h"

/* The phases that pg_stat_progress_create_index shows. */
typedef enum KannPhase
{
	KANN_SAMPLING = 2,
	KANN_TRAINING,
	KANN_ASSIGNING,
	KANN_SORTING,
	KANN_WRITING,
	KANN_SUBSTRINGS,
	KANN_LOGGING,
	KANN_CALIBRATING
} KannPhase;

extern void kann_report_phase(KannPhase phase);

typedef struct KannTraining
{
	double table_rows;
	double rows;
	const KbFrame *frame;
	KbCentroids *centroids; /* NULL if no row has a place in the space */
} KannTraining;

/* Gives the index, in memory, the length of the table's vectors if there are centroids. */
extern KannTraining kann_train(KannIndex *index, IndexInfo *info);

#endif
