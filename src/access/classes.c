/*
 * A dictionary of labels: a hash table on the type's own equality and hash functions.
 * Long labels past work_mem go to a temporary file, and are read back only when hashes match.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_coerce.h"
#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"
#include "utils/wait_event.h"

#include "access/classes.h"

/* A shorter label takes about as much memory as its entry does. */
#define MIN_SPILLED_BYTES 100

/* In place of a class number: the label that is being looked up. */
#define SOUGHT (-1)

typedef struct Class
{
	Datum label;       /* or its offset in the file */
	int spilled_bytes; /* 0 if it is in memory */
	text *text;        /* NULL until it is asked for */
} Class;

typedef struct Slot
{
	int number;
	uint32 hash;
	char status;
} Slot;

struct KbClasses
{
	MemoryContext context;
	TypeCacheEntry *type;
	Oid collation;
	bool same_bytes;
	KbClassOrder order;
	struct slots_hash *slots;
	Class *items;
	int count;
	int capacity;
	Datum sought;

	Size bytes; /* of the labels in memory */
	File file;  /* 0 until a label is spilled */
	off_t file_size;
	MemoryContextCallback cleanup;
};

Datum
kb_class_label(const KbClasses *classes, int number)
{
	const Class *item = &classes->items[number];
	char *label;

	if (item->spilled_bytes == 0)
		return item->label;
	label = palloc(item->spilled_bytes);
	if (FileRead(classes->file, label, item->spilled_bytes, (off_t) item->label,
				 WAIT_EVENT_BUFFILE_READ) != item->spilled_bytes)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read a label from a temporary file: %m"));
	return PointerGetDatum(label);
}

/* Frees what kb_class_label returned, if that was a copy. */
static void
release_label(const KbClasses *classes, int number, Datum label)
{
	if (classes->items[number].spilled_bytes > 0)
		pfree(DatumGetPointer(label));
}

/* A type with no hash falls into one chain, unless equal values have equal bytes (bit, money). */
static uint32
hash_sought(const KbClasses *classes)
{
	const Datum label = classes->sought;
	TypeCacheEntry *type = classes->type;

	if (!OidIsValid(type->hash_proc))
		return classes->same_bytes ? datum_image_hash(label, type->typbyval, type->typlen) : 0;
	return DatumGetUInt32(FunctionCall1Coll(&type->hash_proc_finfo, classes->collation, label));
}

static bool
is_sought(const KbClasses *classes, int number)
{
	const Datum label = kb_class_label(classes, number);
	const bool equal = DatumGetBool(FunctionCall2Coll(&classes->type->eq_opr_finfo,
													  classes->collation, label, classes->sought));

	release_label(classes, number, label);
	return equal;
}

#define SH_PREFIX slots
#define SH_ELEMENT_TYPE Slot
#define SH_KEY_TYPE int
#define SH_KEY number
#define SH_HASH_KEY(table, key) hash_sought((table)->private_data)
#define SH_EQUAL(table, a, b) is_sought((table)->private_data, Max(a, b))
#define SH_STORE_HASH
#define SH_GET_HASH(table, slot) (slot)->hash
#define SH_SCOPE static inline __attribute__((unused))
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static char *
label_text(const KbClasses *classes, Datum label)
{
	Oid type = classes->type->type_id, function;
	bool varlena;

	/* The casts of boolean, char(n) and inet differ from their output functions. */
	if (find_coercion_pathway(TEXTOID, type, COERCION_EXPLICIT, &function) == COERCION_PATH_FUNC &&
		get_func_namespace(function) == PG_CATALOG_NAMESPACE)
		return TextDatumGetCString(OidFunctionCall1Coll(function, classes->collation, label));
	getTypeOutputInfo(type, &function, &varlena);
	return OidOutputFunctionCall(function, label);
}

int
kb_class_compare(const KbClasses *classes, int a, int b)
{
	if (a < 0 || b < 0)
		return (a < 0) - (b < 0);

	const Datum left = kb_class_label(classes, a), right = kb_class_label(classes, b);
	const int order = OidIsValid(classes->type->cmp_proc)
						  ? DatumGetInt32(FunctionCall2Coll(&classes->type->cmp_proc_finfo,
															classes->collation, left, right))
						  : strcmp(label_text(classes, left), label_text(classes, right));

	release_label(classes, a, left);
	release_label(classes, b, right);
	return order;
}

static bool
precedes(void *classes, int a, int b)
{
	return kb_class_compare(classes, a, b) < 0;
}

KbClasses *
kb_classes_new(Oid type, Oid collation)
{
	KbClasses *classes = palloc0(sizeof *classes);

	classes->type =
		lookup_type_cache(getBaseType(type), TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_PROC_FINFO |
												 TYPECACHE_CMP_PROC_FINFO);
	if (!OidIsValid(classes->type->eq_opr))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("labels of type %s cannot be compared for equality", format_type_be(type)));
	classes->context = CurrentMemoryContext;
	classes->collation = collation;
	classes->same_bytes =
		get_opfamily_proc(classes->type->btree_opf, classes->type->btree_opintype,
						  classes->type->btree_opintype, BTEQUALIMAGE_PROC) == F_BTEQUALIMAGE;
	classes->order = (KbClassOrder){precedes, classes};
	classes->capacity = 8;
	classes->items = palloc(classes->capacity * sizeof(Class));
	classes->slots = slots_create(CurrentMemoryContext, classes->capacity, classes);
	return classes;
}

static void
close_file(void *classes)
{
	FileClose(((KbClasses *) classes)->file);
}

static Class
spill_label(KbClasses *classes, struct varlena *label)
{
	const Class item = {(Datum) classes->file_size, VARSIZE(label)};

	/* The file belongs to the memory context, since an aggregate may end without a final call. */
	if (classes->file == 0)
	{
		classes->file = OpenTemporaryFile(true);
		classes->cleanup = (MemoryContextCallback){.func = close_file, .arg = classes};
		MemoryContextRegisterResetCallback(classes->context, &classes->cleanup);
	}
	if (FileWrite(classes->file, (char *) label, item.spilled_bytes, classes->file_size,
				  WAIT_EVENT_BUFFILE_WRITE) != item.spilled_bytes)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write a label to a temporary file: %m"));
	classes->file_size += item.spilled_bytes;
	return item;
}

static Class
keep_label(KbClasses *classes, Datum label)
{
	MemoryContext caller;

	if (classes->type->typlen == -1)
	{
		struct varlena *whole = PG_DETOAST_DATUM(label);

		if (VARSIZE(whole) >= MIN_SPILLED_BYTES && classes->bytes > work_mem * (Size) 1024)
			return spill_label(classes, whole);
		classes->bytes += VARSIZE(whole);
		label = PointerGetDatum(whole);
	}
	caller = MemoryContextSwitchTo(classes->context);
	label = datumCopy(label, classes->type->typbyval, classes->type->typlen);
	MemoryContextSwitchTo(caller);
	return (Class){label};
}

int
kb_class_number(KbClasses *classes, Datum label)
{
	bool found;
	Slot *slot;
	Datum kept;

	classes->sought = label;
	slot = slots_insert(classes->slots, SOUGHT, &found);
	if (!found)
	{
		if (classes->count == classes->capacity)
		{
			classes->capacity *= 2;
			classes->items = repalloc(classes->items, classes->capacity * sizeof(Class));
		}
		slot->number = classes->count++;
		classes->items[slot->number] = keep_label(classes, label);
		return slot->number;
	}
	kept = kb_class_label(classes, slot->number);
	if (!datum_image_eq(label, kept, classes->type->typbyval, classes->type->typlen) &&
		strcmp(label_text(classes, label), label_text(classes, kept)) < 0)
		classes->items[slot->number] = keep_label(classes, label);
	return slot->number;
}

int
kb_class_count(const KbClasses *classes)
{
	return classes->count;
}

char *
kb_class_string(const KbClasses *classes, int number)
{
	return label_text(classes, kb_class_label(classes, number));
}

text *
kb_class_text(KbClasses *classes, int number)
{
	Class *item = &classes->items[number];

	if (item->text == NULL)
	{
		char *string = kb_class_string(classes, number);
		MemoryContext caller = MemoryContextSwitchTo(classes->context);

		item->text = cstring_to_text(string);
		MemoryContextSwitchTo(caller);
	}
	return item->text;
}

const KbClassOrder *
kb_class_order(const KbClasses *classes)
{
	return &classes->order;
}
