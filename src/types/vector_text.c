/* Reads a vector from text, as other programs print it. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "types/vector_text.h"

#define SPACES " \t\n\r\f\v"

static const char openers[] = "[{(", closers[] = "]})";

static __attribute__((noreturn)) void
refuse(const char *string, const char *at, const char *expected)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
		errmsg("invalid vector: expected %s at character %d", expected, (int) (at - string) + 1),
		errhint("Write a vector as '{1, 2}' or '[1, 2]'."));
}

static const char *
skip_spaces(const char *at)
{
	return at + strspn(at, SPACES);
}

/* Passes the name and the parenthesis of a call, such as "array(" or "np.float32(", if any. */
static const char *
skip_call(const char *at)
{
	const size_t name = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789._");

	return *at >= 'a' && name > 0 && at[name] == '(' ? at + name + 1 : at;
}

/* Adds the element at `at`, which may be quoted or inside a call, and returns its end. */
static const char *
read_element(const char *string, const char *at, ArrayBuildState *array)
{
	const char *start = skip_call(at);
	char closer = start > at ? ')' : '\0';
	size_t length;
	char *word;
	bool null;

	if (*at == '"' || *at == '\'')
		closer = *start++;
	start = skip_spaces(start);
	length = strcspn(start, SPACES ",\"'[]{}()");
	if (length == 0)
		refuse(string, start, "a number");
	word = pnstrdup(start, length);
	null = pg_strcasecmp(word, "null") == 0 || pg_strcasecmp(word, "none") == 0;
	accumArrayResult(array, null ? 0 : DirectFunctionCall1(float8in, CStringGetDatum(word)), null,
					 FLOAT8OID, CurrentMemoryContext);
	pfree(word);
	if (closer == '\0')
		return start + length;
	at = skip_spaces(start + length);
	if (*at != closer)
		refuse(string, at, psprintf("%c", closer));
	return at + 1;
}

Datum
kb_parse_vector(const char *string)
{
	ArrayBuildState *array = initArrayResult(FLOAT8OID, CurrentMemoryContext, false);
	const char *at = skip_spaces(string), *start;
	char pending[2]; /* closing brackets; a matrix of one row has two */
	int depth = 0, subscripts = 0;
	bool call, commas = false;

	if (strstr(string, "...") != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("the vector is cut short: it contains \"...\""),
				errhint("NumPy abbreviates long arrays. Print x.tolist() instead."));

	/* An array literal may begin with its subscripts. */
	(void) sscanf(at, "[%*[-0-9]:%*[-0-9]]=%n", &subscripts);
	start = at + subscripts;
	at = skip_call(start);
	call = at > start;
	for (at = skip_spaces(at); *at && strchr(openers, *at) && depth < 2; at = skip_spaces(at + 1))
		pending[depth++] = closers[strchr(openers, *at) - openers];

	while (*at != '\0' && strchr(closers, *at) == NULL)
	{
		const char *end = read_element(string, at, array);

		/* The first separator decides, so that decimal commas ("1,5 2,5") are not misread. */
		at = skip_spaces(end);
		if (array->nelems == 1)
			commas = *at == ',';
		if (commas && *at == ',')
			at = skip_spaces(at + 1);
		else if (*at != '\0' && strchr(closers, *at) == NULL && (commas || at == end))
			refuse(string, at, commas ? "a comma" : "a space");
	}
	for (; depth > 0; at = skip_spaces(at + 1))
		if (*at != pending[--depth])
			refuse(string, at, psprintf("%c", pending[depth]));

	/* The call's other arguments, such as dtype=float32, hold no further elements. */
	if (call && strchr(at, ')') != NULL && (*at == ')' || (*at == ',' && strchr(at, '=') != NULL)))
		at = skip_spaces(strrchr(at, ')') + 1);
	else if (call)
		refuse(string, at, ")");
	if (*at != '\0')
		refuse(string, at, "the end");
	return makeMdArrayResult(array, array->nelems > 0, &array->nelems, (int[]){1},
							 CurrentMemoryContext, false);
}
