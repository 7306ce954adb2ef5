/* Bit strings as text. Bit 0 is the high bit of the first byte. */
#ifndef KB_CORE_MATH_BITTEXT_H
#define KB_CORE_MATH_BITTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The digits of a text, without the spaces around them and their prefix. */
typedef struct KbDigits
{
	const char *start;
	size_t count;
	int width; /* bits per digit: 1 or 4 */
} KbDigits;

/* After x, 0x or \x the digits are hexadecimal. Otherwise they are binary, unless `hex`. */
extern KbDigits kb_digits_find(const char *text, size_t length, bool hex);

/* Writes (count * width + 7) / 8 bytes. Returns the first bad digit, or NULL. */
extern const char *kb_digits_read(KbDigits digits, uint8_t *data);

/* Writes `count` digits of `width` bits, and no terminator. */
extern void kb_digits_write(const uint8_t *data, size_t count, int width, char *text);

#endif
