/* Confusion matrices: counts of (actual, predicted) classes. */
#include "postgres.h"

#include <limits.h>

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "learn/search.h"
#include "learn/confusion.h"
#include "types/allocator.h"

/* A cell is a row whose point is the actual class, and whose value is the predicted one. */
KnnConfusion
knn_confusion_new(KbClasses *actual, KbClasses *predicted)
{
	return (KnnConfusion){actual, predicted,
						  kb_rowset_new(&kb_palloc, sizeof(int), false, INT_MAX, KB_CLASSES),
						  CurrentMemoryContext};
}

void
knn_confusion_add(KnnConfusion *confusion, int actual, int predicted, double rows)
{
	MemoryContext caller = MemoryContextSwitchTo(confusion->context);

	kb_rowset_add(confusion->cells, &actual, predicted, rows);
	MemoryContextSwitchTo(caller);
}

static int
compare_cells(const void *left, const void *right, void *state)
{
	const KnnConfusion *confusion = state;
	const KbRow *a = left, *b = right;
	int order = kb_class_compare(confusion->actual, *(int *) a->point, *(int *) b->point);

	return order ? order : kb_class_compare(confusion->predicted, (int) a->value, (int) b->value);
}

ArrayType *
knn_confusion_cells(KnnConfusion *confusion)
{
	const KbRowSet *cells = confusion->cells;
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, true);

	qsort_interruptible(cells->rows, cells->count, sizeof(KbRow), compare_cells, confusion);
	for (int i = 0; i < cells->count; i++)
	{
		const KbRow *cell = &cells->rows[i];
		int predicted = (int) cell->value;
		const text *fields[] = {
			kb_class_text(confusion->actual, *(int *) cell->point),
			predicted == KNN_NO_CLASS ? NULL : kb_class_text(confusion->predicted, predicted),
			cstring_to_text(psprintf("%.0f", cell->copies))};

		for (size_t f = 0; f < lengthof(fields); f++)
			accumArrayResult(array, PointerGetDatum(fields[f]), fields[f] == NULL, TEXTOID,
							 CurrentMemoryContext);
	}
	return DatumGetArrayTypeP(makeArrayResult(array, CurrentMemoryContext));
}

void
knn_return_confusion(FunctionCallInfo fcinfo, ArrayType *cells)
{
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(cells, TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count);
	for (int i = 0; i + 3 <= count; i += 3)
	{
		if (!nulls[i + 2])
			values[i + 2] = Int64GetDatum(pg_strtoint64(TextDatumGetCString(values[i + 2])));
		kb_add_row(fcinfo, values + i, nulls + i);
	}
}
