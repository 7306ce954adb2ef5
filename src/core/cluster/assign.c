#include "core/cluster/assign.h"

#include <string.h>

#include "core/simd/kernels.h"

/* Points that meet a panel at a time. */
#define TILE 64

/* From this many dimensions, the errors of rounding to bytes average out to nothing that matters.
 */
#define BYTE_DIMS 48

static const float *
centre_at(const float *centres, const int *list, int at, int count, int dims)
{
	at = at < count ? at : count - 1;
	return centres + (size_t) (list ? list[at] : at) * dims;
}

void
kb_fill_panel(const float *centres, const int *list, int first, int count, int dims, float *panel)
{
	for (int p = 0; p < KB_PANEL; p++)
	{
		const float *centre = centre_at(centres, list, first + p, count, dims);

		for (int i = 0; i < dims; i++)
			panel[i * KB_PANEL + p] = centre[i];
	}
}

/* The centres in panels, and room for a tile of points. */
typedef struct Product
{
	int dims;
	int words; /* of a point in bytes; 0 if floats are used */
	size_t panel_size;
	float *panels;
	float *origin;
	uint32_t *tile;
} Product;

static void
fill_byte_panels(Product *m, const float *centres, const int *list, int count)
{
	/* Any point among the centres will do as the origin, so long as it is among them. */
	const int step = count / 16 + 1, used = (count + step - 1) / step;

	for (int c = 0; c < count; c += step)
		for (int i = 0; i < m->dims; i++)
			m->origin[i] += centre_at(centres, list, c, count, m->dims)[i] / (float) used;
	for (int c = 0; c < count || c % KB_PANEL != 0; c++)
	{
		float *lane = m->panels + c / KB_PANEL * m->panel_size + c % KB_PANEL;

		if (c < count)
			kb_kernels->to_bytes(centre_at(centres, list, c, count, m->dims), m->origin, m->dims,
								 true, m->tile);
		for (int w = 0; w < m->words + KB_BYTE_TRAILER; w++)
			memcpy(lane + (size_t) w * KB_PANEL, m->tile + w, sizeof(float));
	}
}

void
kb_label_nearest(const KbAllocator *allocator, KbPoints points, const float *centres,
				 const int *list, int count, int *label)
{
	const int panels = (count + KB_PANEL - 1) / KB_PANEL, dims = points.dims;
	const int words = dims >= BYTE_DIMS ? (dims + 3) / 4 : 0;
	const size_t point_size = words ? words + KB_BYTE_TRAILER : dims;
	char *memory =
		allocator->alloc(sizeof(float) * (point_size * (KB_PANEL * panels + TILE) + dims) + 64);
	Product m = {dims, words, KB_PANEL * point_size,
				 (float *) (memory + (64 - (uintptr_t) memory % 64))};

	m.origin = m.panels + m.panel_size * panels;
	m.tile = (uint32_t *) (m.origin + dims);
	if (words)
		fill_byte_panels(&m, centres, list, count);
	for (int p = 0; p < panels && !words; p++)
		kb_fill_panel(centres, list, p * KB_PANEL, count, dims, m.panels + p * m.panel_size);

	for (int first = 0; first < points.count; first += TILE)
	{
		const int rows = points.count - first < TILE ? points.count - first : TILE;
		float distance[TILE * KB_PANEL];
		const float *floats[TILE];
		int32_t least[TILE];

		allocator->check_interrupts();
		for (int r = 0; r < rows; r++)
			if (words)
				kb_kernels->to_bytes(kb_point(&points, first + r), m.origin, dims, false,
									 m.tile + r * point_size);
			else
				floats[r] = memcpy(m.tile + r * point_size, kb_point(&points, first + r),
								   sizeof(float) * dims);
		for (int p = 0; p < panels; p++)
		{
			if (words)
				kb_kernels->byte_distances(m.tile, rows, (uint32_t *) m.panels + p * m.panel_size,
										   words, distance);
			else
				kb_kernels->panel_distances(floats, rows, m.panels + p * m.panel_size, dims,
											distance);
			kb_kernels->keep_nearest(distance, rows, p * KB_PANEL, least, label + first);
		}
	}
	for (int i = 0; i < points.count; i++)
	{
		int at = label[i] < count ? label[i] : count - 1;

		label[i] = list ? list[at] : at;
	}
	allocator->release(memory);
}
