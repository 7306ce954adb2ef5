/* Reading a value of one of SQL's number types as a double. */
#ifndef KB_TYPES_NUMBER_H
#define KB_TYPES_NUMBER_H

#include "catalog/pg_type.h"
#include "utils/fmgrprotos.h"

/* `type` is a base type. A numeric beyond the range of a double gives an infinity, or zero. */
static inline double
kb_number_value(Datum value, Oid type)
{
	switch (type)
	{
		case FLOAT8OID:
			return DatumGetFloat8(value);
		case FLOAT4OID:
			return DatumGetFloat4(value);
		case INT2OID:
			return DatumGetInt16(value);
		case INT4OID:
			return DatumGetInt32(value);
		case INT8OID:
			return (double) DatumGetInt64(value);
		case NUMERICOID:
			return DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, value));
		default:
			elog(ERROR, "type %u is not a number", type);
	}
}

#endif
