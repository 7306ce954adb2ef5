/*
 * The type borel_map. Its binary form is the stored map (core/borel/map.h), which starts with its
 * format version, and then a CRC-32C; all little-endian. Its text form is "borel1:" and the binary
 * form in base 64.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "common/base64.h"
#include "funcapi.h"
#include "libpq/pqformat.h"
#include "parser/scansup.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"

#include "borel/arguments.h"

StaticAssertDecl(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the binary form is the stored image");

#define TEXT_PREFIX "borel" CppAsString2(KB_MAP_FORMAT) ":"

static pg_crc32c
checksum(const char *data, Size bytes)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, data, bytes);
	FIN_CRC32C(crc);
	return crc;
}

static __attribute__((noreturn)) void
refuse(int code, const char *fault)
{
	ereport(ERROR, errcode(code), errmsg("invalid borel_map value"), errdetail("%s", fault));
}

static Datum
from_binary(const char *data, Size bytes, int code)
{
	pg_crc32c crc;

	if (bytes < sizeof crc)
		refuse(code, "The value is cut short.");
	bytes -= sizeof crc;
	memcpy(&crc, data + bytes, sizeof crc);
	if (crc != checksum(data, bytes))
		refuse(code, "The checksum does not match: the value is damaged or cut short.");

	KbMap *map = palloc(VARHDRSZ + bytes);

	SET_VARSIZE(map, VARHDRSZ + bytes);
	memcpy(VARDATA(map), data, bytes);

	const char *fault = kb_map_fault(map, VARSIZE(map));

	if (fault != NULL)
		refuse(code, fault);
	return PointerGetDatum(map);
}

static bytea *
to_binary(Datum value)
{
	struct varlena *map = PG_DETOAST_DATUM(value);
	const int bytes = (int) VARSIZE_ANY_EXHDR(map);
	pg_crc32c crc = checksum(VARDATA(map), bytes);
	StringInfoData out;

	pq_begintypsend(&out);
	appendBinaryStringInfo(&out, VARDATA(map), bytes);
	appendBinaryStringInfo(&out, (const char *) &crc, sizeof crc);
	return pq_endtypsend(&out);
}

PG_FUNCTION_INFO_V1(borel_map_in);
Datum
borel_map_in(PG_FUNCTION_ARGS)
{
	char *digits = pstrdup(PG_GETARG_CSTRING(0));
	const int prefix = sizeof TEXT_PREFIX - 1;
	int length = 0;

	/* An editor or a mail program may have wrapped the lines. */
	for (const char *c = digits; *c != '\0'; c++)
		if ((unsigned char) *c > ' ' || !scanner_isspace(*c))
			digits[length++] = *c;
	if (length < prefix || pg_strncasecmp(digits, TEXT_PREFIX, prefix) != 0)
		refuse(ERRCODE_INVALID_TEXT_REPRESENTATION,
			   "A map that this release can read starts with \"" TEXT_PREFIX "\".");

	void *data = palloc(length);
	int bytes = pg_b64_decode(digits + prefix, length - prefix, data, length);

	if (bytes < 0)
		refuse(ERRCODE_INVALID_TEXT_REPRESENTATION, "The value is not whole base 64.");
	return from_binary(data, bytes, ERRCODE_INVALID_TEXT_REPRESENTATION);
}

PG_FUNCTION_INFO_V1(borel_map_out);
Datum
borel_map_out(PG_FUNCTION_ARGS)
{
	bytea *binary = to_binary(PG_GETARG_DATUM(0));
	const int bytes = (int) VARSIZE_ANY_EXHDR(binary), prefix = sizeof TEXT_PREFIX - 1;
	const int capacity = pg_b64_enc_len(bytes);
	char *out = palloc0(prefix + capacity + 1);

	strlcpy(out, TEXT_PREFIX, prefix + 1);
	if (pg_b64_encode((const void *) VARDATA(binary), bytes, out + prefix, capacity) < 0)
		elog(ERROR, "could not encode a borel_map");
	PG_RETURN_CSTRING(out);
}

PG_FUNCTION_INFO_V1(borel_map_recv);
Datum
borel_map_recv(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	const int bytes = message->len - message->cursor;

	return from_binary(pq_getmsgbytes(message, bytes), bytes,
					   ERRCODE_INVALID_BINARY_REPRESENTATION);
}

PG_FUNCTION_INFO_V1(borel_map_send);
Datum
borel_map_send(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(to_binary(PG_GETARG_DATUM(0)));
}

PG_FUNCTION_INFO_V1(borel_map_info);
Datum
borel_map_info(PG_FUNCTION_ARGS)
{
	const KbMap *map = borel_map_argument(fcinfo, 0);
	const bool quantiles = map->kind == KB_MAP_QUANTILES;
	Datum values[] = {CStringGetTextDatum(quantiles ? "quantiles" : "cells"),
					  Int32GetDatum(map->dims),
					  Int32GetDatum(map->count),
					  Int32GetDatum(map->classes),
					  Int32GetDatum(map->visits[KB_SPACE_PLAIN]),
					  Int32GetDatum(map->visits[KB_SPACE_FITTED]),
					  Int32GetDatum(VARSIZE(map)),
					  Int32GetDatum(map->format)};
	bool nulls[lengthof(values)] = {false,     false,    quantiles, map->classes == 0,
									quantiles, quantiles};
	TupleDesc columns;

	get_call_result_type(fcinfo, NULL, &columns);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(columns), values, nulls));
}
