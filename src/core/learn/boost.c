/*
 * Stochastic gradient boosting (Friedman, 2002). The folds' ensembles and the final one grow in
 * step, and stop when the loss on the held-out rows stops falling. One tree serves all classes: its
 * splits are chosen on random projections of the gradient (SketchBoost; Iosipoi and Vakhrushev,
 * 2022).
 */
#include <math.h>
#include <string.h>

#include "core/learn/boost.h"
#include "core/learn/grow.h"
#include "core/math/random.h"
#include "core/math/topk.h"

/* Each tree adds to the time of every prediction. */
#define MAX_TREES 400

/* A bound on trees * rows * (inputs + outputs), over all the ensembles. */
#define MAX_WORK 6e9

#define RATE 0.08
#define MIN_DEPTH 3
#define MAX_DEPTH 6
#define ROWS_PER_LEAF 70

/* Added to a leaf's Hessian; with several outputs, to each class's own. */
#define REGULARIZATION 3
#define CLASS_REGULARIZATION 0.1F
#define MIN_LEAF_ROWS 3
#define MIN_LEAF_HESSIAN 0.2F

/* Each tree sees these shares of the rows and of the inputs. */
#define MIN_INPUTS 6
#define ROW_SHARE 0.7
#define INPUT_SHARE 0.5

/* Growth stops when this many trees have not lowered the loss by this share. */
#define PATIENCE 24
#define LEAST_PROGRESS 1e-3

/* The inputs that follow the prediction in the encoding, and their range against that of a
 * probability. */
#define KEPT_INPUTS 4
#define KEPT_WEIGHT 0.5

/*
 * A large table keeps one input fewer, and only a few levels of each number. Its rows then lie on
 * separate lines, and a search reads a short run of one line instead of many leaves of a k-d tree.
 */
#define FEW_LEVELS 6

/* In units of the gradients' variance. */
#define NOISE_GAIN 30

/* When the ensembles are compared with their rival. */
#define EARLY_TREES 64

typedef struct Booster
{
	const KbAllocator *allocator;
	const KbExamples *examples;
	KbGrower grower;
	KbRandom random;
	int folds;
	int outputs;
	float rate;
	float *weights;     /* by row, in observations */
	float *targets;     /* by row: standardised, or the class */
	float *sums;        /* by ensemble, row and output: the outputs so far */
	float *predictions; /* by row and output, for the tree being grown */
	uint8_t *leaves;    /* by row, likewise */
	float *leaf_hessians;
} Booster;

static int
output_count(const KbExamples *examples)
{
	return examples->regression || examples->group_count == 2 ? 1 : examples->group_count;
}

bool
kb_can_boost(const KbExamples *examples)
{
	int inputs = 0;

	for (int i = 0; i < examples->dims; i++)
		inputs += examples->categorical[i] ? 1 + KB_MAX_STATISTICS : 1;
	return examples->group_count > 1 && output_count(examples) <= KB_MAX_TREE_OUTPUTS &&
		   inputs <= KB_MAX_TREE_INPUTS;
}

size_t
kb_boost_row_memory(const KbExamples *examples, int folds)
{
	return (size_t) 2 * examples->dims + sizeof(float) * output_count(examples) * (folds + 2) + 40;
}

/* Bins each row as the ensemble that holds it out will, and describes the inputs. */
static void
bin_rows(Booster *booster, const KbBinning *binnings)
{
	const KbExamples *examples = booster->examples;
	KbGrower *grower = &booster->grower;
	const size_t count = grower->input_count = kb_binned_inputs(binnings, examples->dims);
	uint8_t *bins = booster->allocator->alloc((examples->count + KB_TREE_LANES) * count);
	KbInput *input = grower->inputs = booster->allocator->alloc(count * sizeof *input);

	grower->bins = bins;
	for (int i = 0; i < examples->dims; i++)
		for (int j = 0; j < binnings[i].inputs; j++)
			*input++ = (KbInput){i, 1, binnings[i].categorical && j == 0};
	for (int n = 0; n < examples->count; n++, bins += count)
	{
		booster->allocator->check_interrupts();
		kb_bin_row(binnings + (size_t) (n % booster->folds) * examples->dims, examples->dims,
				   examples->rows[n].x, bins);
		for (size_t i = 0; i < count; i++)
			if (bins[i] >= grower->inputs[i].bins)
				grower->inputs[i].bins = bins[i] + 1;
	}
}

/* Sets the rows' weights and targets, and a regression's mean and unit. */
static void
take_targets(Booster *booster, KbTrees *trees)
{
	const KbExamples *examples = booster->examples;
	double total = 0, widest = 0, variance = 0;

	for (int n = 0; n < examples->count; n++)
	{
		booster->weights[n] = (float) (examples->rows[n].copies / examples->held_out[n]);
		booster->targets[n] = (float) examples->groups[n];
		total += booster->weights[n];
	}
	if (!examples->regression)
		return;
	for (int n = 0; n < examples->count; n++)
	{
		trees->mean += examples->rows[n].value * (booster->weights[n] / total);
		widest = fmax(widest, fabs(examples->rows[n].value));
	}
	for (int n = 0; n < examples->count && widest > 0; n++)
		variance += pow(examples->rows[n].value / widest - trees->mean / widest, 2) *
					(booster->weights[n] / total);
	trees->unit = variance > 0 ? sqrt(variance) * widest : 1;
	for (int n = 0; n < examples->count; n++)
		booster->targets[n] =
			(float) (examples->rows[n].value / trees->unit - trees->mean / trees->unit);
}

/* Writes what row n's outputs predict: the target, or probabilities. */
static float *
predict(const Booster *booster, const float *sums, size_t n)
{
	float *p = booster->predictions + n * booster->outputs;

	if (booster->examples->regression)
		*p = sums[n];
	else
		kb_softmax(sums + n * booster->outputs, booster->outputs, p);
	return p;
}

/* Squared error or log loss, on a fold's held-out rows. */
static double
held_out_loss(const Booster *booster, const float *sums, int fold)
{
	double loss = 0;

	for (int n = fold; n < booster->examples->count; n += booster->folds)
	{
		const float *p = predict(booster, sums, n), y = booster->targets[n];

		if (booster->examples->regression)
			loss += booster->weights[n] * (*p - y) * (*p - y);
		else
			loss -= booster->weights[n] * logf(1e-6F + (booster->outputs > 1 ? p[(int) y]
														: y > 0              ? *p
																			 : 1 - *p));
	}
	return loss;
}

static inline float
hessian(const Booster *booster, float p)
{
	return booster->examples->regression ? 1 : p * (1 - p);
}

/* Draws the rows and the inputs of the next tree, and sets the gradients. Returns the row count. */
static int
draw_sample(Booster *booster, const float *sums, int fold)
{
	KbGrower *grower = &booster->grower;
	const uint32_t threshold = (uint32_t) (ROW_SHARE * UINT16_MAX);
	const int outputs = booster->outputs;
	KbGradient projection[KB_MAX_TREE_OUTPUTS];
	int count = 0, wanted = (int) fmin(grower->input_count,
									   fmax(MIN_INPUTS, INPUT_SHARE * grower->input_count));

	/* Selection sampling (Knuth's Algorithm S). */
	grower->active_count = 0;
	grower->phase = (int) kb_random_below(&booster->random, KB_THRESHOLD_STEP);
	for (int i = 0; i < grower->input_count; i++)
		if ((int) kb_random_below(&booster->random, grower->input_count - i) <
			wanted - grower->active_count)
			grower->active[grower->active_count++] = i;
	for (int n = 0, row_fold = 0; n < booster->examples->count; n++)
	{
		grower->rows[count] = n;
		count += (row_fold != fold) & (((uint16_t) kb_random_next(&booster->random) <= threshold) |
									   (booster->weights[n] > 1));
		row_fold = row_fold + 1 == booster->folds ? 0 : row_fold + 1;
	}

	for (int c = 0; c < outputs; c++)
		for (int lane = 0; lane <= KB_GRADIENTS; lane++)
			projection[c][lane] = lane == 0 ? 0
								  : outputs <= KB_GRADIENTS
									  ? (float) (lane == c + 1)
									  : (float) (kb_random_unit(&booster->random) - 0.5);
	for (int i = 0; i < count; i++)
	{
		const uint32_t n = grower->rows[i];
		const float *p = predict(booster, sums, n), y = booster->targets[n];
		KbGradient gradient = {hessian(booster, *p), y - *p};

		if (outputs > 1)
		{
			gradient = projection[(int) y];
			for (int c = 0; c < outputs; c++)
				gradient += (KbGradient){p[c] * (1 - p[c]) * 0.5F} - p[c] * projection[c];
		}
		grower->gradients[n] = booster->weights[n] * gradient;
	}
	return count;
}

/* Gives each leaf one Newton step from the sampled rows, and adds the tree to every row's outputs.
 */
static void
fit_leaves(Booster *booster, const KbSplit *splits, int sampled, float rate, float *restrict values,
		   float *restrict sums)
{
	const KbGrower *grower = &booster->grower;
	const size_t size = (size_t) 1 << grower->depth, outputs = booster->outputs,
				 rows = booster->examples->count;
	float *restrict hessians = memset(booster->leaf_hessians, 0, size * outputs * sizeof(float));

	for (size_t n = 0; n < rows; n += KB_TREE_LANES)
	{
		uint32_t nodes[KB_TREE_LANES];

		kb_find_leaves(splits, 0, grower->bins + n * grower->input_count, grower->input_count,
					   grower->depth, nodes);
		for (int lane = 0; lane < KB_TREE_LANES; lane++)
			booster->leaves[n + lane] = nodes[lane] - size;
	}
	for (int i = 0; i < sampled; i++)
	{
		const size_t n = grower->rows[i], leaf = booster->leaves[n] * outputs;
		const float *restrict p = booster->predictions + n * outputs, weight = booster->weights[n];

		if (outputs == 1)
		{
			hessians[leaf] += grower->gradients[n][0];
			values[leaf] += grower->gradients[n][1];
			continue;
		}
		for (size_t c = 0; c < outputs; c++)
		{
			hessians[leaf + c] += weight * p[c] * (1 - p[c]);
			values[leaf + c] -= weight * p[c];
		}
		values[leaf + (int) booster->targets[n]] += weight;
	}
	for (size_t at = 0; at < size * outputs; at++)
	{
		/* Where a class is nearly impossible, the Hessian is too small to trust. */
		const float step = values[at] / (hessians[at] + (outputs > 1 ? CLASS_REGULARIZATION
																	 : grower->regularization));

		values[at] = rate * (booster->examples->regression ? step
							 : step > 5                    ? 5
							 : step < -5                   ? -5
														   : step);
	}
	for (size_t n = 0; n < rows; n++)
		for (size_t c = 0; c < outputs; c++)
			sums[n * outputs + c] += values[booster->leaves[n] * outputs + c];
}

/*
 * The best of many splits on noise gains several times the gradients' variance. Shrinks such gains,
 * so that importance does not go to the columns that merely offer many splits.
 */
static void
discount_gains(const Booster *booster, int sampled, float *gains)
{
	KbGradient sums = {0};
	float noise;

	for (int i = 0; i < sampled; i++)
	{
		const uint32_t n = booster->grower.rows[i];
		const KbGradient gradient = booster->grower.gradients[n];

		sums += gradient *
				(KbGradient){booster->weights[n], gradient[1], gradient[2], gradient[3]} /
				booster->weights[n];
	}
	noise = NOISE_GAIN * (sums[1] + sums[2] + sums[3]) / sums[0];
	for (int node = 0; node < 1 << booster->grower.depth; node++)
		gains[node] = gains[node] > 0 ? gains[node] * gains[node] / (gains[node] + noise) : 0;
}

/* Adds tree t to an ensemble, and returns the ensemble's held-out loss. */
static double
add_tree(Booster *booster, KbTrees *trees, int fold, size_t t, float *gains)
{
	const KbExamples *examples = booster->examples;
	const size_t size = (size_t) 1 << trees->depth;
	float *sums = booster->sums + (size_t) fold * examples->count * booster->outputs;
	const int sampled = draw_sample(booster, sums, fold);

	booster->allocator->check_interrupts();
	kb_grow_tree(&booster->grower, sampled, trees->splits + t * size, gains + t * size);
	fit_leaves(booster, trees->splits + t * size, sampled, booster->rate,
			   trees->leaves + t * size * booster->outputs, sums);
	if (fold < booster->folds)
		return held_out_loss(booster, sums, fold);
	discount_gains(booster, sampled, gains + t * size);
	return 0;
}

/* Do the ensembles misclassify over twice as many held-out rows as the rival does, beyond chance?
 */
static bool
is_outclassed(const Booster *booster, double rival_error)
{
	const size_t rows = booster->examples->count, outputs = booster->outputs;
	double errors = 0, total = 0;

	for (size_t n = 0; n < rows; n++)
	{
		const float *sums = booster->sums + (n % booster->folds * rows + n) * outputs;
		int best = outputs == 1 && *sums > 0;

		for (size_t c = 1; c < outputs; c++)
			best = sums[c] > sums[best] ? (int) c : best;
		errors += best != booster->examples->groups[n] ? booster->weights[n] : 0;
		total += booster->weights[n];
	}
	return errors > 2 * rival_error * total + 15;
}

/* Makes the first tree of every ensemble a constant: the log of each class's share. */
static void
start_from_priors(Booster *booster, KbTrees *ensembles)
{
	const KbExamples *examples = booster->examples;
	const size_t outputs = booster->outputs;
	float priors[KB_MAX_TREE_OUTPUTS] = {0};

	for (int n = 0; n < examples->count && !examples->regression; n++)
		priors[examples->groups[n]] += booster->weights[n];
	for (size_t c = 0; c < outputs && !examples->regression; c++)
		priors[c] = logf(outputs > 1 ? priors[c] + 1 : (priors[1] + 1) / (priors[0] + 1));
	for (size_t n = 0; n < (size_t) examples->count * (booster->folds + 1); n++)
		memcpy(booster->sums + n * outputs, priors, outputs * sizeof *priors);
	for (int fold = 0; fold <= booster->folds; fold++)
		for (size_t leaf = 0; leaf < (size_t) 1 << booster->grower.depth; leaf++)
			memcpy(ensembles[fold].leaves + leaf * outputs, priors, outputs * sizeof *priors);
}

/* Credits the gains to the inputs, and keeps the best coordinates in the encoding. */
static void
keep_inputs(const Booster *booster, KbTrees *trees, const float *gains, bool large,
			double *importance)
{
	const KbInput *inputs = booster->grower.inputs;
	KbTopKEntry entries[KB_MAX_KEPT_INPUTS];
	KbTopK best = {entries, large ? KEPT_INPUTS - 1 : KEPT_INPUTS};
	double total = 0;

	for (size_t node = 0; node < (size_t) trees->count << trees->depth; node++)
	{
		importance[inputs[trees->splits[node].input].coordinate] += gains[node];
		total += gains[node];
	}
	for (int i = 0, input = 0; i < trees->dims && total > 0; input += trees->binnings[i++].inputs)
		if ((importance[i] /= total) > 0)
			kb_topk_push(&best, -importance[i], input);
	kb_topk_sort(&best);
	trees->kept_count = best.count;
	for (int i = 0; i < best.count; i++)
	{
		const KbInput *input = &inputs[entries[i].item];
		const int step =
			large && !input->unordered ? (input->bins + FEW_LEVELS - 1) / FEW_LEVELS : 1;
		const double range =
			KEPT_WEIGHT * (trees->regression ? 3 * trees->unit : 1) * sqrt(-entries[i].key);

		trees->kept[i] = (KbKeptInput){(int) entries[i].item, step, range * step / input->bins};
	}
}

KbTrees *
kb_fit_trees(const KbAllocator *allocator, const KbExamples *examples, KbBoosting request,
			 double *importance)
{
	const int folds = request.folds;
	const size_t rows = examples->count, outputs = output_count(examples);
	const int depth = (int) fmax(
		MIN_DEPTH, fmin(MAX_DEPTH, log2((double) rows * (outputs > 1 ? 4 : 1) / ROWS_PER_LEAF)));
	const size_t size = (size_t) 1 << depth;
	KbBinning *binnings = kb_fit_binnings(allocator, examples, folds);
	KbTrees *ensembles = allocator->alloc((folds + 1) * sizeof *ensembles),
			*final = ensembles + folds;
	Booster booster = {allocator,
					   examples,
					   {.depth = depth,
						.regularization = REGULARIZATION,
						.least_hessian = examples->regression ? MIN_LEAF_ROWS : MIN_LEAF_HESSIAN},
					   kb_random(0, 0),
					   folds,
					   (int) outputs,
					   .weights = allocator->alloc(rows * sizeof(float)),
					   .targets = allocator->alloc(rows * sizeof(float)),
					   .sums = allocator->alloc(rows * outputs * (folds + 1) * sizeof(float)),
					   .predictions = allocator->alloc(rows * outputs * sizeof(float)),
					   .leaves = allocator->alloc(rows + KB_TREE_LANES),
					   .leaf_hessians = allocator->alloc(size * outputs * sizeof(float))};
	double least = INFINITY, last_progress = INFINITY;
	int limit, best = 0, deadline = PATIENCE;
	float *gains;

	bin_rows(&booster, binnings);
	kb_grower_allocate(allocator, &booster.grower, examples->count);
	limit = (int) fmax(
		64, fmin(MAX_TREES,
				 MAX_WORK / (double) (rows * folds * (booster.grower.input_count + 4 * outputs))));
	limit -= limit % KB_TREE_LANES;
	booster.rate = (float) fmin(0.4, RATE * MAX_TREES / limit);
	gains = allocator->alloc(limit * size * sizeof *gains);

	*final = (KbTrees){examples->dims, .depth = depth, .outputs = (int) outputs,
					   .regression = examples->regression};
	take_targets(&booster, final);
	for (int fold = 0; fold <= folds; fold++)
	{
		ensembles[fold] = *final;
		ensembles[fold].splits = allocator->alloc(limit * size * sizeof(KbSplit));
		ensembles[fold].leaves = allocator->alloc(limit * size * outputs * sizeof(float));
	}
	start_from_priors(&booster, ensembles);

	for (int t = 1; t < limit && t <= deadline; t++)
	{
		double loss = 0;

		/* The final ensemble comes last, so the gains that remain are its own. */
		for (int fold = 0; fold <= folds; fold++)
			loss += add_tree(&booster, &ensembles[fold], fold, t, gains);
		if ((t + 1) % KB_TREE_LANES == 0 && (loss < least || best == 0))
		{
			least = loss;
			best = t + 1;
		}
		if (loss < last_progress * (1 - LEAST_PROGRESS))
		{
			last_progress = loss;
			deadline = t + PATIENCE;
		}
		if (t + 1 == EARLY_TREES && is_outclassed(&booster, request.rival_error))
			break;
	}

	final->count = best;
	final->binnings = binnings + (size_t) folds * examples->dims;
	keep_inputs(&booster, final, gains, request.large, importance);
	for (int fold = 0; fold < folds; fold++)
	{
		const KbTrees own = ensembles[fold];

		ensembles[fold] = *final;
		ensembles[fold].binnings = binnings + (size_t) fold * examples->dims;
		ensembles[fold].splits = own.splits;
		ensembles[fold].leaves = own.leaves;
	}
	allocator->release(booster.sums);
	allocator->release(booster.predictions);
	allocator->release((void *) booster.grower.bins);
	allocator->release(booster.grower.gradients);
	return ensembles;
}
