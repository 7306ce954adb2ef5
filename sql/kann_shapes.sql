-- Generated queries of every shape give a table scan's rows. Each call lists its faults.
\set ECHO none
\i test/kann_setup.sql
\i test/kann_shapes.sql
\set ECHO all

CALL make_tables('float8[]', 'p', '{float8_l2_ops, float8_cosine_ops, float8_ip_ops}');
SELECT faults('<->', 'knn_l2_distance');
SELECT faults('<=>', 'knn_cosine_distance');
SELECT faults('<#>', 'knn_negative_inner_product');

CALL make_tables('real[]', 'p', '{float4_cosine_ops, float4_l1_ops}');
SELECT faults('<=>', 'knn_cosine_distance');
SELECT faults('<+>', 'knn_l1_distance');

CALL make_tables('bitvec', $$CASE WHEN p[1] = 0 THEN repeat('0', 256)::bitvec ELSE bitvec_project(p, 256) END$$,
                 '{bitvec_hamming_ops, bitvec_jaccard_ops}');
SELECT faults('<~>', 'bitvec_hamming');
SELECT faults('<%>', 'bitvec_jaccard', 'bitvec_tanimoto');

DROP SCHEMA kann_test CASCADE;
