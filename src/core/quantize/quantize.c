/* Encoding a real vector as a RaBitQ code and an SQ8 or SQ12 code, and decoding it. */
#include "core/quantize/quantize.h"

#define TOP_LEVEL 255

/* Covers every rounding among denormal numbers. */
#define TINY 0x1p-1040

/*
 * Pixels, counts and gradient histograms lie on a grid of at most 256 values. Returns its step,
 * guessed by Euclid's algorithm on a few coordinates, or 0. Other data fails at its first one.
 */
static double
guess_grid(const double *x, int dims, double low, double width)
{
	double step = width;

	for (int i = 0, tried = 0; i < dims && tried < 16; i++)
	{
		double gap = x[i] - low;

		tried += gap > 0 && gap < width;
		while (gap > width * 1e-4)
		{
			double rest = fabs(step - gap * rint(step / gap));

			step = gap;
			gap = rest;
			if (step * (TOP_LEVEL + 0.5) < width)
				return 0;
		}
	}
	return width / rint(width / step);
}

static void
pack_low_bits(const uint8_t *restrict rest, int dims, uint8_t *restrict low_bits)
{
	const int half = (dims + 1) / 2;

	low_bits[half - 1] = rest[half - 1];
	for (int i = 0; i < dims - half; i++)
		low_bits[i] = rest[i] | rest[half + i] << KB_FINE_BITS;
}

/* Fills the code, with low bits if `rest` is scratch for them. Returns a bound on its error. */
static double
round_to(const KbCoder *coder, const double *base, const double *x, const double range[2],
		 double step, KbCode *code, uint8_t *rest)
{
	double errors[2];
	double rounding = 1e-15 * kb_diagonal(coder) * (fabs(range[0]) + fabs(range[1])) + TINY;

	code->low = range[0];
	if (step < 1 / KB_LARGEST)
	{
		code->step = 0;
		memset(code->level, 0, coder->dims);
		return (range[1] - range[0]) * kb_diagonal(coder) + rounding;
	}
	code->step = step;
	kb_kernels->round_code(x, base, range[0], step, coder->dims, code->level, rest, errors);
	if (rest != NULL)
	{
		pack_low_bits(rest, coder->dims, code->level + coder->dims);
		step *= KB_FINE_PART;
	}
	return step * (coder->l1 ? errors[0] : sqrt(errors[1])) * (1 + 1e-9) + rounding;
}

const double *
kb_normalise(int dims, const double *x, double widest, double *out)
{
	double scale = 1 / kb_unit_of(fmin(widest, KB_LARGEST));

	if (widest == 0)
		return NULL;
	for (int i = 0; i < dims; i++)
		out[i] = x[i] * scale;
	scale = 1 / sqrt(kb_kernels->dot(out, out, dims));
	for (int i = 0; i < dims; i++)
		out[i] *= scale;
	return out;
}

void
kb_encode_residual(const KbCoder *coder, const double *centroid, const double *x, KbCode *code)
{
	double range[2];

	kb_kernels->gap_range(x, centroid, coder->dims, range);
	code->error =
		round_to(coder, centroid, x, range, (range[1] - range[0]) / TOP_LEVEL, code, NULL);
}

static bool
decodes_exactly(const KbCode *code, const double *x, int dims)
{
	int wrong = 0;

	for (int i = 0; i < dims; i++)
		wrong += code->low + code->step * code->level[i] != x[i];
	return wrong == 0;
}

/* Codes x on its own grid, if it has one and that beats coding the residual in `rival` steps. */
static bool
code_on_grid(const KbCoder *coder, const double *x, double rival, KbCode *code)
{
	double range[2], step;

	kb_kernels->gap_range(x, coder->zeros, coder->dims, range);
	/* Queries read codes in single precision, which a large offset would use up. */
	if (fabs(range[0]) + fabs(range[1]) > 1e4 * rival || range[1] - range[0] < 1 / KB_LARGEST)
		return false;
	step = guess_grid(x, coder->dims, range[0], range[1] - range[0]);
	if (step == 0)
		return false;
	code->error = round_to(coder, coder->zeros, x, range, step, code, NULL);
	if (code->error > rival * (coder->sq12 ? KB_FINE_PART : 1) * kb_diagonal(coder) / 16)
		return false;
	if (decodes_exactly(code, x, coder->dims))
		code->error = 0;
	code->step = -code->step;
	return true;
}

/* Returns the residual's length. */
static double
sketch_residual(const KbCoder *coder, const double *centroid, const double *x, double widest,
				KbBall *ball, uint32_t *sketch, float *scratch)
{
	const int padded = coder->rotation->padded;
	double unit = kb_unit_of(widest);
	double norm2 = kb_kernels->narrow(x, centroid, 1 / unit, coder->dims, scratch);
	double along, across;
	float lengths[2] = {0, 0};

	kb_rotate(coder->rotation, scratch);
	along = kb_kernels->cut_signs(scratch, coder->words, sketch) / sqrt(32 * coder->words);
	across = sqrt(fmax(norm2 * (1 + 1e-5) - along * along, 0));
	if (widest > 0)
	{
		double units;

		if (ball->unit == 0)
			ball->unit = unit;
		/* No filter drops a row whose lengths are NaN. */
		units = unit / ball->unit < KB_FLOAT_REACH / padded ? unit / ball->unit : NAN;
		lengths[0] = (float) (along * units);
		lengths[1] = (float) (across * units);
	}
	memcpy(sketch + coder->words, lengths, sizeof lengths);
	return sqrt(norm2) * unit * (1 + 1e-6) + TINY;
}

void
kb_encode(const KbCoder *coder, const double *centroid, const double *x, double recon_error,
		  KbBall *ball, KbCode *code, uint32_t *sketch, float *scratch)
{
	double range[2], step, widest, length;

	kb_kernels->gap_range(x, centroid, coder->dims, range);
	widest = fmax(-range[0], range[1]);
	step = (range[1] - range[0]) / TOP_LEVEL;
	if (!code_on_grid(coder, x, step, code))
	{
		double error = round_to(coder, centroid, x, range, step, code,
								coder->sq12 ? (uint8_t *) scratch : NULL);

		code->error = widest == 0 ? 0 : error;
	}
	code->error += recon_error;

	length = sketch_residual(coder, centroid, x, widest, ball, sketch, scratch);
	ball->radius = fmax(ball->radius, length + recon_error);
	ball->recon_error = fmax(ball->recon_error, recon_error);
}

static void
add_low_bits(const uint8_t *restrict low_bits, int shift, double step, int count,
			 double *restrict x)
{
	for (int i = 0; i < count; i++)
		x[i] += step * ((low_bits[i] >> shift & KB_FINE_MASK) * KB_FINE_PART - KB_FINE_DROP);
}

double
kb_decode(const KbCoder *coder, const double *centroid, const KbCode *code, double *x)
{
	const uint8_t *low_bits = kb_low_bits(coder, code);

	kb_kernels->expand_code(code->level, kb_code_base(coder, code, centroid), code->low,
							fabs(code->step), coder->dims, x);
	if (low_bits != NULL)
	{
		const int half = (coder->dims + 1) / 2;

		add_low_bits(low_bits, 0, code->step, half, x);
		add_low_bits(low_bits, KB_FINE_BITS, code->step, coder->dims - half, x + half);
	}
	if (code->error == 0)
		return 0;
	return code->error +
		   3e-16 * kb_diagonal(coder) * kb_kernels->widest_gap(x, coder->zeros, coder->dims);
}
