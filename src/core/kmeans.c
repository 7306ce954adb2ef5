#include "core/kmeans.h"

#include <stdlib.h>

#include "core/kernels.h"
#include "core/label.h"
#include "core/quantize.h"
#include "core/random.h"

#define GROUP_SIZE 48 /* centres per group */
#define LISTED 256    /* centres that a group lists */
#define LOCAL_ROUNDS 5
#define GLOBAL_ROUNDS 4

typedef struct Keyed
{
	double key;
	int index;
} Keyed;

static int
compare_keyed(const void *left, const void *right)
{
	const Keyed *a = left, *b = right;

	return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->index - b->index;
}

static void
sort_keyed(Keyed *items, int count)
{
	qsort(items, count, sizeof(Keyed), compare_keyed);
}

KbFrame *
kb_frame_fit(const KbHost *host, const double *const *rows, int count, int dims)
{
	KbFrame *frame = host->alloc(KB_FRAME_BYTES(dims));
	int used = count < KB_FRAME_ROWS ? count : KB_FRAME_ROWS, stride = count / used, equal = 0;
	Keyed values[KB_FRAME_ROWS];

	frame->dims = dims;
	for (int i = 0; i < dims; i++)
	{
		for (int r = 0; r < used; r++)
			values[r] = (Keyed){rows[(size_t) r * stride][i], r};
		sort_keyed(values, used);
		frame->origin[i] = values[used / 2].key;
	}
	for (int r = 0; r < used; r++)
	{
		values[r] =
			(Keyed){kb_kernels->widest_gap(rows[(size_t) r * stride], frame->origin, dims), r};
		equal += values[r].key == 0;
	}
	sort_keyed(values, used);
	if (equal < used)
		frame->unit = kb_unit_of(values[(equal + used) / 2].key);
	else
	{
		double size = kb_kernels->widest_gap(rows[0], rows[count - 1], dims);

		for (int i = 0; i < dims && size == 0; i++)
			size = fabs(frame->origin[i]);
		frame->unit = size > 0 ? kb_unit_of(size) : 1;
	}
	return frame;
}

void
kb_frame_narrow(const KbFrame *frame, const double *x, float *out)
{
	const float reach = 1e15F;

	if (kb_kernels->narrow(x, frame->origin, 1 / frame->unit, frame->dims, out) < reach * reach)
		return;
	for (int i = 0; i < frame->dims; i++)
		out[i] = fminf(fmaxf(out[i], -reach), reach);
}

const float *
kb_frame_zero(const KbHost *host, const KbFrame *frame, const double *zeros)
{
	float *zero;

	if (kb_kernels->widest_gap(frame->origin, zeros, frame->dims) > 100 * frame->unit)
		return NULL;
	zero = host->alloc(sizeof(float) * frame->dims);
	kb_frame_narrow(frame, zeros, zero);
	return zero;
}

void
kb_frame_widen(const KbFrame *frame, const float *restrict x, double scale, double *restrict out)
{
	for (int i = 0; i < frame->dims; i++)
	{
		double value = (frame->origin[i] + x[i] * frame->unit) * scale;

		value = value < KB_LARGEST ? value : KB_LARGEST;
		out[i] = value > -KB_LARGEST ? value : -KB_LARGEST;
	}
}

/* The points of each label: label l has member[start[l] .. start[l + 1]). */
typedef struct Buckets
{
	KbPoints all;
	const float **member;
	int *index; /* where each member stands among the points */
	int *start;
} Buckets;

static Buckets
fill_buckets(const KbHost *host, KbPoints points, const int *label, int labels)
{
	Buckets buckets = {points};

	buckets.member =
		host->alloc((sizeof(float *) + sizeof(int)) * points.count + sizeof(int) * (labels + 2));
	buckets.index = (int *) (buckets.member + points.count);
	buckets.start = buckets.index + points.count;
	for (int i = 0; i < points.count; i++)
		buckets.start[label[i] + 2]++;
	for (int l = 0; l < labels; l++)
		buckets.start[l + 2] += buckets.start[l + 1];
	for (int i = 0; i < points.count; i++)
	{
		int at = buckets.start[label[i] + 1]++;

		buckets.member[at] = points.point[i];
		buckets.index[at] = i;
	}
	return buckets;
}

static KbPoints
bucket(Buckets buckets, int label)
{
	return (KbPoints){buckets.member + buckets.start[label],
					  buckets.start[label + 1] - buckets.start[label], buckets.all.dims,
					  buckets.all.zero};
}

double
kb_sphere_scale(double mean_length, double mean_square, double centre_length)
{
	double shift = mean_length - centre_length;
	double spread = sqrt(fmax(mean_square - mean_length * mean_length, 0));

	if (!(shift > 1e-5 * mean_length && centre_length > 1e-3 * mean_length))
		return 1;
	return 1 + shift / centre_length * fmin(fmax(1.25 - 5 * spread / shift, 0), 1);
}

float
kb_squared_distance(const float *a, const float *b, int dims)
{
	float sums[8] = {0};
	int i = 0;

	for (; i + 8 <= dims; i += 8)
		for (int j = 0; j < 8; j++)
			sums[j] += (a[i + j] - b[i + j]) * (a[i + j] - b[i + j]);
	for (; i < dims; i++)
		sums[0] += (a[i] - b[i]) * (a[i] - b[i]);
	return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

double
kb_move_to_sphere(float *centre, const float *zero, int dims, double mean_length,
				  double mean_square)
{
	double scale =
		kb_sphere_scale(mean_length, mean_square, sqrt(kb_squared_distance(centre, zero, dims)));

	for (int i = 0; i < dims; i++)
		centre[i] += (centre[i] - zero[i]) * (float) (scale - 1);
	return scale;
}

static void
move_to_sphere(KbPoints points, float *centre)
{
	const int used = points.count < 16 ? points.count : 16;
	double lengths = 0, squares = 0;

	for (int p = 0; p < used; p++)
	{
		double square = kb_squared_distance(points.point[p], points.zero, points.dims);

		lengths += sqrt(square);
		squares += square;
	}
	kb_move_to_sphere(centre, points.zero, points.dims, lengths / used, squares / used);
}

static void
average(KbPoints points, float *restrict mean)
{
	const float *first = points.point[0];

	/* Summing gaps from one point keeps the mean of equal points exact. */
	memset(mean, 0, sizeof(float) * points.dims);
	for (int p = 1; p < points.count; p++)
		for (int i = 0; i < points.dims; i++)
			mean[i] += points.point[p][i] - first[i];
	for (int i = 0; i < points.dims; i++)
		mean[i] = first[i] + mean[i] / (float) points.count;
	if (points.zero != NULL)
		move_to_sphere(points, mean);
}

/* Moves centres to their points' means. With `balance`, starved ones take half of crowded ones. */
static void
move_centres(const KbHost *host, KbPoints points, const int *label, float *centres, int count,
			 bool balance)
{
	const size_t dims = points.dims;
	const double fair = (double) points.count / count;
	Buckets buckets = fill_buckets(host, points, label, count);
	Keyed *sizes = host->alloc(sizeof(Keyed) * count);

	for (int c = 0; c < count; c++)
	{
		KbPoints members = bucket(buckets, c);

		host->poll();
		if (members.count > 0)
			average(members, centres + c * dims);
		sizes[c] = (Keyed){members.count, c};
	}
	sort_keyed(sizes, count);
	for (int small = 0, large = count - 1; balance && small < large; small++, large--)
	{
		KbPoints crowd = bucket(buckets, sizes[large].index);
		float *kept = centres + sizes[large].index * dims;
		float *moved = centres + sizes[small].index * dims;

		if (sizes[large].key < 1.3 * fair || sizes[large].key < 4 * sizes[small].key)
			break;
		/* Two centres close together, on a line between two members, cut the crowd in half. */
		for (size_t i = 0; i < dims; i++)
		{
			float nudge = (crowd.point[0][i] - crowd.point[crowd.count - 1][i]) / 16;

			moved[i] = kept[i] + nudge;
			kept[i] -= nudge;
		}
	}
	host->release(sizes);
	host->release(buckets.member);
}

/* Lloyd's algorithm from evenly spaced points. Leaves the labels of the last round. */
static void
lloyd(const KbHost *host, KbPoints points, float *centres, int count, KbRandom *random, int *label)
{
	for (int c = 0; c < count; c++)
	{
		int64_t at = ((int64_t) c * points.count + kb_random_below(random, points.count)) / count;

		memcpy(centres + (size_t) c * points.dims, points.point[at], sizeof(float) * points.dims);
	}
	for (int round = 0; round < LOCAL_ROUNDS; round++)
	{
		kb_label_nearest(host, points, centres, NULL, count, label);
		move_centres(host, points, label, centres, count, round < LOCAL_ROUNDS - 2);
	}
}

void
kb_centre_mean(const KbFrame *frame, const KbCentres *centres, int i, double *mean)
{
	kb_frame_widen(frame, kb_centre(centres, i), kb_shrinks(centres)[i], mean);
}

/* The multiple of each centre, seen from the origin, that is nearest to its points. */
static void
fit_shrinks(const KbHost *host, KbCentres *centres, KbPoints points, const int *label)
{
	Buckets buckets = fill_buckets(host, points, label, centres->count);

	for (int c = 0; c < centres->count; c++)
	{
		KbPoints members = bucket(buckets, c);
		const float *centre = kb_centre(centres, c);
		double length2 = points.zero ? kb_squared_distance(centre, points.zero, points.dims) : 0,
			   sum = 0;

		host->poll();
		for (int p = 0; p < members.count && points.zero != NULL; p++)
			sum += kb_squared_distance(members.point[p], points.zero, points.dims) -
				   kb_squared_distance(members.point[p], centre, points.dims);
		sum = 0.5 + sum / members.count / length2 / 2;
		/* Near 1 it is only rounding, which would move the centre of a tight cluster off it. */
		kb_shrinks(centres)[c] = sum > 0 && sum < 0.99 ? (float) sum : 1;
	}
	host->release(buckets.member);
}

static int *
group_list(const KbCentres *centres, int group)
{
	return (int *) kb_shrinks(centres) + centres->count + (size_t) group * centres->listed;
}

size_t
kb_centres_bytes(const KbCentres *centres)
{
	return sizeof(KbCentres) +
		   sizeof(float) * centres->dims * ((size_t) centres->count + centres->groups) +
		   sizeof(float) * centres->count +
		   sizeof(int) * centres->listed * (size_t) centres->groups;
}

void
kb_list_centres(const KbHost *host, KbCentres *centres)
{
	const int dims = centres->dims;
	const float **all = host->alloc(sizeof(float *) * centres->count);
	float *distance = host->alloc(sizeof(float) * KB_PANEL * centres->count);
	float *panel = host->alloc(sizeof(float) * KB_PANEL * dims);
	Keyed *ranking = host->alloc(sizeof(Keyed) * centres->count);

	for (int c = 0; c < centres->count; c++)
		all[c] = kb_centre(centres, c);
	for (int g = 0; g < centres->groups; g++)
	{
		double limit = INFINITY;
		int held = 0;

		host->poll();
		if (g % KB_PANEL == 0)
		{
			kb_fill_panel(kb_centre(centres, centres->count), NULL, g, centres->groups, dims,
						  panel);
			kb_kernels->panel_distances(all, centres->count, panel, dims, distance);
		}
		for (int c = 0; c < centres->count; c++)
		{
			ranking[held] = (Keyed){distance[(size_t) c * KB_PANEL + g % KB_PANEL], c};
			held += ranking[held].key <= limit;
			if (held == 2 * centres->listed || c == centres->count - 1)
			{
				sort_keyed(ranking, held);
				held = centres->listed;
				limit = ranking[held - 1].key;
			}
		}
		for (int i = 0; i < centres->listed; i++)
			group_list(centres, g)[i] = ranking[i].index;
	}
	host->release(ranking);
	host->release(panel);
	host->release(distance);
	host->release(all);
}

static Buckets
group_points(const KbHost *host, const KbCentres *centres, KbPoints points, int *label)
{
	if (centres->groups > 1)
		kb_label_nearest(host, points, kb_centre(centres, centres->count), NULL, centres->groups,
						 label);
	else
		memset(label, 0, sizeof(int) * points.count);
	return fill_buckets(host, points, label, centres->groups);
}

static void
label_groups(const KbHost *host, const KbCentres *centres, Buckets groups, int *label)
{
	int *nearest = host->alloc(sizeof(int) * (groups.start[centres->groups] + 1));

	for (int g = 0; g < centres->groups; g++)
		if (groups.start[g + 1] > groups.start[g])
			kb_label_nearest(host, bucket(groups, g), centres->data, group_list(centres, g),
							 centres->listed, nearest + groups.start[g]);
	for (int i = 0; i < groups.start[centres->groups]; i++)
		label[groups.index[i]] = nearest[i];
	host->release(nearest);
}

void
kb_assign(const KbHost *host, const KbCentres *centres, KbPoints points, int *label)
{
	Buckets groups = group_points(host, centres, points, label);

	label_groups(host, centres, groups, label);
	host->release(groups.member);
}

/* Groups need far fewer points than centres do. */
static void
train_groups(const KbHost *host, KbCentres *centres, KbPoints points, KbRandom *random, int *label)
{
	int stride = points.count / (centres->groups * 128) + 1;
	KbPoints few = {host->alloc(sizeof(float *) * points.count), 0, points.dims, points.zero};

	for (int i = 0; i < points.count; i += stride)
		few.point[few.count++] = points.point[i];
	lloyd(host, few, (float *) kb_centre(centres, centres->count), centres->groups, random, label);
	host->release(few.point);
}

KbCentres *
kb_kmeans(const KbHost *host, KbPoints points, int count, uint64_t seed)
{
	KbCentres shape = {points.dims, count, count > LISTED ? count / GROUP_SIZE : 1,
					   count > LISTED ? LISTED : count};
	KbCentres *centres = host->alloc(kb_centres_bytes(&shape));
	KbRandom random = kb_random(seed, 1);
	int *label = host->alloc(sizeof(int) * points.count);
	Buckets groups;

	*centres = shape;
	train_groups(host, centres, points, &random, label);
	groups = group_points(host, centres, points, label);
	for (int g = 0, done = 0; g < shape.groups; g++)
	{
		int share = (int) ((int64_t) groups.start[g + 1] * count / points.count) - done;

		if (share > 0)
			lloyd(host, bucket(groups, g), (float *) kb_centre(centres, done), share, &random,
				  label);
		done += share;
	}
	/* Now let points cross the groups' borders. */
	for (int round = 0; round < GLOBAL_ROUNDS && shape.groups > 1; round++)
	{
		kb_list_centres(host, centres);
		label_groups(host, centres, groups, label);
		move_centres(host, points, label, centres->data, count, round < GLOBAL_ROUNDS - 2);
	}
	kb_list_centres(host, centres);
	fit_shrinks(host, centres, points, label);
	host->release(groups.member);
	host->release(label);
	return centres;
}

int
kb_bisect(const KbHost *host, KbPoints points, int *order)
{
	const int least = (points.count + 4) / 5;
	float *centres = host->alloc(sizeof(float) * 2 * points.dims);
	const float *other = centres + points.dims;
	Keyed *side = host->alloc(sizeof(Keyed) * points.count);
	KbRandom random = kb_random((uint64_t) points.count, 2);
	int first = 0;

	lloyd(host, points, centres, 2, &random, order);
	for (int p = 0; p < points.count; p++)
	{
		side[p].index = p;
		for (int i = 0; i < points.dims; i++)
			side[p].key +=
				(double) (other[i] - centres[i]) * (2 * points.point[p][i] - centres[i] - other[i]);
		first += side[p].key < 0;
	}
	sort_keyed(side, points.count);
	for (int p = 0; p < points.count; p++)
		order[p] = side[p].index;
	host->release(side);
	host->release(centres);
	if (first == 0 || first == points.count)
		return points.count / 2;
	return first < least ? least : first > points.count - least ? points.count - least : first;
}
