/* The table of the distance functions that kann knows. */
#include "postgres.h"

#include "types/distance_functions.h"

static const KbDistanceFunction functions[] = {
	{"knn_l2_distance", &kb_array_type, KB_L2},
	{"knn_cosine_distance", &kb_array_type, KB_COSINE},
	{"knn_negative_inner_product", &kb_array_type, KB_INNER},
	{"knn_l1_distance", &kb_array_type, KB_L1},
	{"bitvec_hamming", &kb_bitvec_type, KB_HAMMING},
	{"bitvec_jaccard", &kb_bitvec_type, KB_JACCARD},
	{"bitvec_tanimoto", &kb_bitvec_type, KB_JACCARD, false, KB_COMPLEMENT},

	{"l2_distance", &kb_pgvector_type, KB_L2, true},
	{"cosine_distance", &kb_pgvector_type, KB_COSINE, true},
	{"vector_negative_inner_product", &kb_pgvector_type, KB_INNER, true},
	{"inner_product", &kb_pgvector_type, KB_INNER, true, KB_NEGATED},
	{"l1_distance", &kb_pgvector_type, KB_L1, true},
	{"halfvec_l2_distance", &kb_halfvec_type, KB_L2, true},
	{"halfvec_cosine_distance", &kb_halfvec_type, KB_COSINE, true},
	{"halfvec_negative_inner_product", &kb_halfvec_type, KB_INNER, true},
	{"halfvec_inner_product", &kb_halfvec_type, KB_INNER, true, KB_NEGATED},
	{"halfvec_l1_distance", &kb_halfvec_type, KB_L1, true},
	{"hamming_distance", &kb_varbit_type, KB_HAMMING, true},
	{"jaccard_distance", &kb_varbit_type, KB_JACCARD, true},
};

const KbDistanceFunction *
kb_distance_function(Oid function)
{
	const char *symbol = kb_c_symbol(function);

	for (size_t i = 0; symbol != NULL && i < lengthof(functions); i++)
		if (strcmp(symbol, functions[i].symbol) == 0)
			return &functions[i];
	return NULL;
}
