/* A libFuzzer target for bitvec's text input. test/fuzz/run builds and runs it. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/math/bittext.h"

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t length);

/* The first bad digit is the one refused; good digits print back as they were, but for case. */
static void
check(const char *text, size_t length, bool hex)
{
	KbDigits digits = kb_digits_find(text, length, hex);
	const char *alphabet = digits.width == 1 ? "01" : "0123456789abcdefABCDEF";
	size_t bits = digits.count * (size_t) digits.width, good = 0;
	uint8_t *data;
	char *printed;

	assert(digits.start >= text && digits.start + digits.count <= text + length);
	if (bits == 0)
		return;
	data = malloc((bits + 7) / 8);
	printed = malloc(digits.count);
	while (good < digits.count && digits.start[good] != '\0' &&
		   strchr(alphabet, digits.start[good]))
		good++;
	assert(kb_digits_read(digits, data) == (good < digits.count ? digits.start + good : NULL));
	if (good == digits.count)
	{
		kb_digits_write(data, digits.count, digits.width, printed);
		assert(strncasecmp(printed, digits.start, digits.count) == 0);
		assert(bits % 8 == 0 || (uint8_t) (data[bits / 8] << bits % 8) == 0);
	}
	free(printed);
	free(data);
}

int
LLVMFuzzerTestOneInput(const uint8_t *input, size_t length)
{
	check((const char *) input, length, false);
	check((const char *) input, length, true);
	return 0;
}
