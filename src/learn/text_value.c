/* Values that are held as text, as a CSV file loaded into text columns has them. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_collation.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/formatting.h"

#include "compat.h"
#include "core/math/random.h"
#include "learn/text_value.h"

#define DIGITS "0123456789"
#define MAX_NUMBER_LENGTH 400

/* In UTF-8. */
#define MINUS_SIGN "\xe2\x88\x92"

static const char *const missing_words[] = {"na",  "n/a",  "#n/a", "<na>", "nan",
											"nat", "null", "\\n",  NULL};
static const char *const currencies[] = {"$", "\xe2\x82\xac", "\xc2\xa3", "\xc2\xa5", NULL};

/* Advances *at past the prefix, if it is there. */
static bool
skip(const char **at, const char *prefix)
{
	const bool found = **at == *prefix && strncmp(*at, prefix, strlen(prefix)) == 0;

	*at += found ? strlen(prefix) : 0;
	return found;
}

static bool
is_among(const char *word, const char *const *words)
{
	while (*words != NULL && (**words != *word || strcmp(*words, word) != 0))
		words++;
	return *words != NULL;
}

/* NFKC joins accents to their letters, and makes ASCII of no-break spaces and full-width forms. */
static char *
fold_unicode(char *word)
{
	if (GetDatabaseEncoding() == PG_UTF8)
		word = TextDatumGetCString(DirectFunctionCall2(
			unicode_normalize_func, CStringGetTextDatum(word), CStringGetTextDatum("NFKC")));
	word = str_tolower(word, strlen(word), DEFAULT_COLLATION_OID);
	return pg_server_to_any(word, (int) strlen(word), PG_UTF8);
}

char *
knn_normalize(const char *string, size_t length)
{
	char *word = pnstrdup(string, length), *out;

	if (!pg_is_ascii(word) && GetDatabaseEncoding() != PG_SQL_ASCII)
		word = fold_unicode(word);
	out = word;
	for (const char *at = word; *at != '\0'; at++)
		if ((uint8) *at > ' ')
			*out++ = (char) (*at >= 'A' && *at <= 'Z' ? *at + ('a' - 'A') : *at);
		else if (out > word && out[-1] != ' ')
			*out++ = ' ';
	out -= out > word && out[-1] == ' ';
	out -= out > word + 1 && out[-1] == '.' && out[-2] >= 'a' && out[-2] <= 'z';
	*out = '\0';
	return out == word || (out - word <= 4 && is_among(word, missing_words)) ? NULL : word;
}

/* FNV-1a, mixed, and cut to the 52 bits that a double holds exactly. */
double
knn_level_hash(const char *word)
{
	uint64 hash = UINT64CONST(0xcbf29ce484222325);

	for (; *word != '\0'; word++)
		hash = (hash ^ (uint8) *word) * UINT64CONST(0x100000001b3);
	return (double) (kb_mix(hash) >> 12);
}

static void
skip_currency(const char **at)
{
	(void) skip(at, " ");
	for (int i = 0; currencies[i] != NULL && !skip(at, currencies[i]);)
		i++;
	(void) skip(at, " ");
}

static bool
skip_minus(const char **at)
{
	return skip(at, "-") || skip(at, MINUS_SIGN) || (skip(at, "+"), false);
}

/* Copies a run of digits, and returns its length. */
static size_t
copy_digits(const char **at, char **out)
{
	const size_t count = strspn(*at, DIGITS);

	memcpy(*out, *at, count);
	*at += count;
	*out += count;
	return count;
}

static bool
parse_clock(const char *word, double *seconds)
{
	char *end;
	const double hours = (double) strtoul(word, &end, 10);

	if (end == word || *end != ':' || strspn(end + 1, DIGITS) != 2 ||
		word[strspn(word, DIGITS ":.")] != '\0')
		return false;
	*seconds = hours * SECS_PER_HOUR + (double) strtoul(end + 1, &end, 10) * SECS_PER_MINUTE;
	if (*end == ':')
		*seconds += strtod(end + 1, &end);
	return *end == '\0';
}

bool
knn_parse_number(const char *word, bool decimal_comma, double *x)
{
	char plain[MAX_NUMBER_LENGTH], *out = plain, *end;
	const char *at = word;
	const bool bracketed = skip(&at, "(");
	bool negative = skip_minus(&at) || bracketed, percent;
	size_t run;

	if (*word >= 'a' && *word <= 'z')
		return false;
	if (strlen(word) >= sizeof plain)
		return false;
	skip_currency(&at);
	negative |= skip_minus(&at);

	/* A group separator follows one to three digits, not 0, and has three after it. */
	run = copy_digits(&at, &out);
	while (run >= 1 && run <= 3 && *plain != '0' && *at != '\0' &&
		   strchr(decimal_comma ? ". '" : ", '", *at) && strspn(at + 1, DIGITS) == 3)
	{
		at++;
		run = copy_digits(&at, &out);
	}
	if (skip(&at, decimal_comma ? "," : "."))
	{
		*out++ = '.';
		run += copy_digits(&at, &out);
	}
	if (*at == 'e')
	{
		*out++ = *at++;
		if (*at == '-' || *at == '+')
			*out++ = *at++;
		copy_digits(&at, &out);
	}
	*out = '\0';
	skip_currency(&at);
	percent = skip(&at, "%");
	if (run == 0 || (bracketed && !skip(&at, ")")) || *at != '\0')
		return parse_clock(word, x);
	*x = strtod(plain, &end) * (negative ? -1 : 1) / (percent ? 100 : 1);
	return *end == '\0' && isfinite(*x);
}

bool
knn_parse_boolean(const char *word, double *x)
{
	*x = is_among(word, (const char *const[]){"true", "t", "yes", "y", NULL});
	return *x > 0 || is_among(word, (const char *const[]){"false", "f", "no", "n", NULL});
}

bool
knn_parse_date(const char *word, bool day_first, double *days)
{
	char buffer[MAXDATELEN + MAXDATEFIELDS], *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS], count, type, zone = 0;
	const int session_order = DateOrder;
	struct pg_tm time;
	fsec_t fraction;
	bool valid;

	/* The server would also take "today", and digits alone. */
	if (strpbrk(word, DIGITS) == NULL || word[strspn(word, DIGITS)] == '\0' ||
		ParseDateTime(word, buffer, sizeof buffer, fields, types, MAXDATEFIELDS, &count) != 0)
		return false;
	/* It takes any unknown word for the name of a time zone, which is slow, and may raise an error.
	 */
	for (int i = 0; i < count; i++)
		if (types[i] == DTK_STRING
				? DecodeSpecial(i, fields[i], &type) == UNKNOWN_FIELD &&
					  !is_among(fields[i], (const char *const[]){"z", "utc", "gmt", NULL})
				: types[i] == DTK_DATE && i > 0 && !isdigit((uint8) *fields[i]))
			return false;

	/* Decoding changes the fields, so the second try, which allows a zone, parses again. */
	DateOrder = day_first ? DATEORDER_DMY : DATEORDER_MDY;
	valid =
		kb_decode_date_time(fields, types, count, &type, &time, &fraction, NULL) == 0 ||
		(ParseDateTime(word, buffer, sizeof buffer, fields, types, MAXDATEFIELDS, &count) == 0 &&
		 kb_decode_date_time(fields, types, count, &type, &time, &fraction, &zone) == 0);
	DateOrder = session_order;
	if (!valid || type != DTK_DATE || time.tm_year < 1 || time.tm_year > 9999)
		return false;
	*days = (double) ((date2j(time.tm_year, time.tm_mon, time.tm_mday) - POSTGRES_EPOCH_JDATE) *
						  USECS_PER_DAY +
					  (time.tm_hour * SECS_PER_HOUR + time.tm_min * SECS_PER_MINUTE + time.tm_sec +
					   zone) *
						  USECS_PER_SEC +
					  fraction) /
			USECS_PER_DAY;
	return true;
}
