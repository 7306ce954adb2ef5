/* A dictionary of labels: a hash table on the type's own equality and hash functions. */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "access/classes.h"

typedef struct Class
{
	Datum label;
	text *text; /* NULL until it is asked for */
} Class;

typedef struct Slot
{
	Datum label;
	uint32 hash;
	int number;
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
};

/* A type with no hash falls into one chain, unless equal values have equal bytes (bit, money). */
static uint32
hash_label(const KbClasses *classes, Datum label)
{
	TypeCacheEntry *type = classes->type;

	if (!OidIsValid(type->hash_proc))
		return classes->same_bytes ? datum_image_hash(label, type->typbyval, type->typlen) : 0;
	return DatumGetUInt32(FunctionCall1Coll(&type->hash_proc_finfo, classes->collation, label));
}

static bool
equal_labels(const KbClasses *classes, Datum a, Datum b)
{
	return DatumGetBool(FunctionCall2Coll(&classes->type->eq_opr_finfo, classes->collation, a, b));
}

#define SH_PREFIX slots
#define SH_ELEMENT_TYPE Slot
#define SH_KEY_TYPE Datum
#define SH_KEY label
#define SH_HASH_KEY(table, key) hash_label((table)->private_data, key)
#define SH_EQUAL(table, a, b) equal_labels((table)->private_data, a, b)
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

	const Datum left = classes->items[a].label, right = classes->items[b].label;

	if (!OidIsValid(classes->type->cmp_proc))
		return strcmp(label_text(classes, left), label_text(classes, right));
	return DatumGetInt32(
		FunctionCall2Coll(&classes->type->cmp_proc_finfo, classes->collation, left, right));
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
keep_label(KbClasses *classes, Slot *slot, Datum label)
{
	MemoryContext caller = MemoryContextSwitchTo(classes->context);

	if (classes->type->typlen == -1)
		slot->label = PointerGetDatum(PG_DETOAST_DATUM_COPY(label));
	else
		slot->label = datumCopy(label, classes->type->typbyval, classes->type->typlen);
	classes->items[slot->number] = (Class){slot->label, NULL};
	MemoryContextSwitchTo(caller);
}

int
kb_class_number(KbClasses *classes, Datum label)
{
	bool found;
	Slot *slot = slots_insert(classes->slots, label, &found);

	if (!found)
	{
		if (classes->count == classes->capacity)
		{
			classes->capacity *= 2;
			classes->items = repalloc(classes->items, classes->capacity * sizeof(Class));
		}
		slot->number = classes->count++;
		keep_label(classes, slot, label);
	}
	else if (!datum_image_eq(label, slot->label, classes->type->typbyval, classes->type->typlen) &&
			 strcmp(label_text(classes, label), label_text(classes, slot->label)) < 0)
		keep_label(classes, slot, label);
	return slot->number;
}

int
kb_class_count(const KbClasses *classes)
{
	return classes->count;
}

Datum
kb_class_label(const KbClasses *classes, int number)
{
	return classes->items[number].label;
}

text *
kb_class_text(KbClasses *classes, int number)
{
	Class *item = &classes->items[number];

	if (item->text == NULL)
	{
		char *string = label_text(classes, item->label);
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
