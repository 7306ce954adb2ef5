/* Reading and writing binary and hexadecimal digits, a word at a time where possible. */
#include "core/math/bittext.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "as are the stored formats");

#define EACH_BYTE 0x0101010101010101U

/* Not isspace(), which follows the locale. */
static bool
is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool
is_letter(char c, char lower)
{
	return (c | 0x20) == lower;
}

KbDigits
kb_digits_find(const char *text, size_t length, bool hex)
{
	size_t prefix = 0;

	while (length > 0 && is_space(text[length - 1]))
		length--;
	for (; length > 0 && is_space(*text); length--)
		text++;

	if (length >= 1 && is_letter(text[0], 'x'))
		prefix = 1;
	else if (length >= 2 && (text[0] == '0' || text[0] == '\\') && is_letter(text[1], 'x'))
		prefix = 2;
	return (KbDigits){text + prefix, length - prefix, hex || prefix > 0 ? 4 : 1};
}

/* Reads eight binary digits at a time while they are good, and returns how many it read. */
static size_t
read_binary_bytes(KbDigits digits, uint8_t *data)
{
	size_t i = 0;

	for (; i + 8 <= digits.count; i += 8)
	{
		uint64_t word;

		memcpy(&word, digits.start + i, 8);
		word ^= '0' * EACH_BYTE;
		if ((word & ~EACH_BYTE) != 0)
			break;
		data[i / 8] = (uint8_t) ((word * 0x8040201008040201U) >> 56);
	}
	return i;
}

/* One more than each digit's value; a table, because random digits defeat branch prediction. */
static const uint8_t digit_ranks[256] = {
	['0'] = 1,  ['1'] = 2,  ['2'] = 3,  ['3'] = 4,  ['4'] = 5,  ['5'] = 6,  ['6'] = 7,  ['7'] = 8,
	['8'] = 9,  ['9'] = 10, ['a'] = 11, ['b'] = 12, ['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16,
	['A'] = 11, ['B'] = 12, ['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16};

static inline unsigned
digit_value(char digit)
{
	return digit_ranks[(uint8_t) digit] - 1U;
}

/* As read_binary_bytes, two hexadecimal digits at a time. */
static size_t
read_hex_bytes(KbDigits digits, uint8_t *data)
{
	size_t i = 0;

	for (; i + 2 <= digits.count; i += 2)
	{
		unsigned high = digit_value(digits.start[i]), low = digit_value(digits.start[i + 1]);

		if ((high | low) > 15)
			break;
		data[i / 2] = (uint8_t) (high << 4 | low);
	}
	return i;
}

const char *
kb_digits_read(KbDigits digits, uint8_t *data)
{
	const size_t width = (size_t) digits.width;
	size_t i = width == 1 ? read_binary_bytes(digits, data) : read_hex_bytes(digits, data);
	unsigned window = 0;

	for (; i < digits.count; i++)
	{
		unsigned value = digit_value(digits.start[i]);

		if (value >> width != 0)
			return digits.start + i;
		window = window << width | value;
		data[i * width / 8] = (uint8_t) (window << (8 - width - i * width % 8));
	}
	return NULL;
}

void
kb_digits_write(const uint8_t *data, size_t count, int width, char *text)
{
	size_t i = 0;

	for (; width == 1 && i + 8 <= count; i += 8)
	{
		uint64_t word = (data[i / 8] * 0x8040201008040201U) >> 7 & EACH_BYTE;

		word |= '0' * EACH_BYTE;
		memcpy(text + i, &word, 8);
	}
	for (size_t bit = i; i < count; i++, bit += (size_t) width)
		text[i] = "0123456789abcdef"[(uint8_t) (data[bit / 8] << bit % 8) >> (8 - width)];
}
