# Models and live classification on pgvector's types, alone and beside other columns.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('learn_pgvector');
$node->init;
$node->start;
plan skip_all => 'the server has no pgvector'
  unless $node->safe_psql('postgres', "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'");

# Small integers, which every type holds exactly.
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION vector;
	CREATE EXTENSION knn_borel;
	CREATE TABLE t AS
	SELECT v AS plain, v::vector AS single, v::halfvec AS half, 'shop ' || i % 3 AS shop, v[1] + v[2] > 5 * (i % 3) AS label
	FROM generate_series(1, 200) i, LATERAL (SELECT ARRAY[hashint4(i) & 7, hashint4(-i) & 7]::float8[]) a (v);
});
for my $others ('', ', shop')
{
	is( $node->safe_psql(
			'postgres', qq{
			BEGIN;
			CREATE TABLE models AS
			SELECT model FROM unnest('{plain,single,half}'::text[]) c, knn_train(c, 't', c || '$others', 'label');
			SELECT count(*), count(DISTINCT (SELECT array_agg(knn_probability(model, t, 'true')) FROM t)) FROM models;
			ROLLBACK}),
		'3|1',
		"one model from all three types$others");
}
is( $node->safe_psql(
		'postgres', q{
		SELECT count(*) FROM t WHERE knn_classify('t', 'half', 'label', single::text) = knn_classify('t', 'plain', 'label', plain)}),
	200,
	'and the same live answers');

done_testing();
