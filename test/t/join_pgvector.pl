# Joins on pgvector's types return the distances of its own operators.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('join_pgvector');
$node->init;
$node->start;
plan skip_all => 'the server has no pgvector'
  unless $node->safe_psql('postgres', "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'");

$node->safe_psql('postgres', 'CREATE EXTENSION knn_borel_vector CASCADE');
$node->safe_psql('postgres', slurp_file('test/kann_setup.sql') . slurp_file('test/join_setup.sql'));

sub run
{
	return $node->safe_psql('postgres', "SET search_path = kann_test, public; SELECT FROM setseed(0.5); $_[0]");
}

# Some rows are zero, and in `scaled` some overflow or vanish in single precision.
run(q{
	CREATE TABLE source AS
	SELECT id, CASE WHEN id % 97 = 0 THEN NULL WHEN id % 89 = 0 THEN array_fill(0::float8, '{19}') ELSE near(id % 20, 19) END AS v
	FROM generate_series(1, 1200) id;
	CREATE TABLE single AS SELECT id, v::vector FROM source;
	CREATE TABLE half AS SELECT id, v::halfvec FROM source;
	CREATE TABLE scaled AS
	SELECT id, ARRAY(SELECT x * ('{1, 1e-30, 1e-18, 1e17, 1e25, 1, 1}'::float8[])[id % 7 + 1] FROM unnest(v) x)::vector AS v
	FROM source WHERE id <= 300 AND v IS NOT NULL;
	CREATE TABLE bits AS SELECT id, sparse(id % 20, 70, (id % 89 > 0)::int * 9, id % 89 % 4)::bit(70) AS v FROM source});

my $reals = 'l2,cosine,ip,l1';
for ([ 'single', 'vector', $reals ], [ 'half', 'halfvec', $reals ], [ 'scaled', 'vector', $reals ],
	[ 'bits', 'bit', 'hamming,jaccard' ])
{
	my ($table, $type, $metrics) = @$_;
	is( run(qq{
			CREATE TEMP VIEW q AS SELECT * FROM $table WHERE id <= 14 OR id = 89;
			SELECT metric, wrong, recall, pairs, methods LIKE 'table table index index'
			FROM every_way('$table', 'q', '$type', '{$metrics}', 83)}),
		join("\n", map { "$_|0|1|(t,0)|t" } split /,/, $metrics),
		$table);
}

is( run(q{
		SELECT count(*) FROM knn_join('single', 'id', 'v', 'source', 'id', 'v', 1, NULL::int) j
		WHERE distance = 0 AND (id = query_id OR id % 89 = 0)}),
	1200 - 12,
	"queries are cast to the table's type");
is( run(q{
		SELECT pg_typeof(knn_centroid(v::vector)), knn_centroid(v::vector), pg_typeof(knn_centroid(v::halfvec)), knn_centroid(v::halfvec)
		FROM (VALUES ('[1,2]'), ('[2,6]'), (NULL)) t (v)}),
	'vector|[1.5,4]|halfvec|[1.5,4]',
	'a centroid has the type of its column');

done_testing();
