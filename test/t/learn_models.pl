# Models through dump and restore, foreign tables and large tables.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('models');
$node->init;
$node->start;

$node->safe_psql(
	'postgres', q{
	CREATE SCHEMA "Own schema";
	CREATE EXTENSION knn_borel SCHEMA "Own schema";
	CREATE ROLE reader;
	ALTER ROLE ALL SET search_path = public, "Own schema";
	SET search_path = public, "Own schema";
	CREATE TYPE kind AS ENUM ('c', 'b', 'a');
	CREATE TABLE rows AS
	SELECT i AS id, ARRAY[i % 3 + sin(i), cos(3 * i) * 100, sin(7 * i) ^ 3] AS v,
		bitvec_from_uint(hashint4(i) & 65535, 16) AS code, (enum_range(NULL::kind))[i % 3 + 1] AS label
	FROM generate_series(1, 400) i;
	CREATE TABLE train AS SELECT * FROM rows WHERE id <= 300;
	CREATE TABLE models AS
	SELECT model, 'v' AS features FROM unnest('{none,standard,weighted,rank,weighted_rank,nca,boosted}'::text[]) s,
		knn_train('by_' || s, 'train', 'v', 'label', scale => s)
	UNION ALL SELECT model, 'code' FROM knn_train('by_bits', 'train', 'code', 'label');
	SELECT knn_train('numbers', 'train', 'v', 'id', score => 'rmse');
	GRANT SELECT ON by_nca TO reader;
	DELETE FROM train WHERE id > 100;
});

my $answers = q{
	SELECT model, id, p.* FROM models, rows r, knn_proba(model, r) p ORDER BY model::text, id, class;
	SELECT model, e.* FROM models, knn_evaluate(model) e;
	SELECT model, c.* FROM models, knn_confusion(model) c;
	SELECT knn_regress('numbers', v) FROM rows ORDER BY id;
};
my $before = $node->safe_psql('postgres', $answers);
cmp_ok(scalar(() = $before =~ /\n/g), '>', 3000, 'there are answers to compare');

my $dump = $node->basedir . '/models.dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'restored', $dump ], 'restore');
ok($node->safe_psql('restored', $answers) eq $before,
	'the same answers, though the training table had changed');
is( $node->safe_psql(
		'restored', q{SELECT has_table_privilege('reader', 'by_nca', 'SELECT'),
			has_table_privilege('reader', 'by_rank', 'SELECT'), rows FROM knn_refresh('by_nca')}),
	't|f|100',
	'grants are restored, and a restored model can be refreshed');

# A foreign table on this same server.
my ($host, $port) = ($node->host, $node->port);
$node->safe_psql(
	'postgres', qq{
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '$host', port '$port', dbname 'restored');
	CREATE USER MAPPING FOR CURRENT_USER SERVER here;
	CREATE FOREIGN TABLE remote (id int, v float8[], label kind) SERVER here OPTIONS (table_name 'train');
});
my $compare = q{
	SELECT count(*) FILTER (WHERE knn_classify('remote', 'v', 'label', v) = knn_classify('train', 'v', 'label', v))
	FROM rows};
is($node->safe_psql('postgres', $compare), 400, 'a foreign table');
$node->safe_psql('postgres', q{ALTER SERVER here OPTIONS (extensions 'knn_borel'); ANALYZE remote});
is($node->safe_psql('postgres', "SET kann.cache_size = 0; $compare"), 400, 'searched on its own server');
is( $node->safe_psql(
		'postgres',
		q{SELECT a.score = b.score FROM knn_train('a', 'remote', 'v', 'label') a, knn_train('b', 'train', 'v', 'label') b}
	),
	't',
	'a model of a foreign table');

$node->safe_psql('postgres',
	'CREATE VIEW large AS SELECT i % 1000 AS x, i / 1000 AS y, i % 1000 < 500 AS label FROM generate_series(1, 120000) i'
);
my (undef, $out, $err) = $node->psql('postgres',
	q{SELECT rows, score > 0.99 FROM knn_train('big', 'large', 'label', k => 3, scale => 'none')});
is($out, '120000|t', 'a large model holds every row');
like($err, qr/choosing on a sample of 100000 of the 120000 rows.*trying.*storing.*indexing/s,
	'and its training samples and reports');

for my $case ([ 400, 'l1,l2' ], [ 40000, 'l2' ])
{
	my ($rows, $metrics) = @$case;
	$node->safe_psql(
		'postgres', qq{
		CREATE VIEW wide$rows AS
		SELECT array_fill(sin(i % 50), '{30}') || array_fill(cos(i % 50), '{30}') AS v, i % 50 < 25 AS label
		FROM generate_series(1, $rows) i;
		SELECT knn_train('model$rows', 'wide$rows', 'label')});
	is( $node->safe_psql('postgres', qq{SELECT string_agg(DISTINCT metric, ',') FROM knn_evaluate('model$rows')}),
		$metrics, "$rows rows of 60 numbers are tried under $metrics");
}

(undef, undef, $err) = $node->psql('postgres',
	q{SET statement_timeout = '300ms'; SELECT knn_train('endless', 'large', 'label', k => 50000)});
like($err, qr/canceling statement due to statement timeout/, 'training can be cancelled');
is($node->safe_psql('postgres', q{SELECT to_regclass('endless') IS NULL}), 't', 'and leaves nothing');

done_testing();
