# BorelScan in new connections, after a restore, in parallel workers, and while the B-tree changes.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('borel_scan');
$node->init;
$node->append_conf('postgresql.conf', "log_statement = none\nautovacuum = off");
$node->start;
sub sql { return $node->safe_psql('postgres', shift) }

sql(q{
	CREATE SCHEMA "Odd schema";
	CREATE EXTENSION knn_borel SCHEMA "Odd schema";
	CREATE TABLE fitted AS SELECT id / 100 AS x, id % 100 AS y FROM generate_series(0, 9999) id ORDER BY hashint4(id);
	CREATE TABLE handmade AS TABLE fitted;
	CREATE TABLE stored AS TABLE fitted;
	CREATE INDEX ON handmade ("Odd schema".borel_reduce(ARRAY[x, y], 0, 100));
	SELECT "Odd schema".borel_keep('ranks', "Odd schema".borel_fit_quantiles(ARRAY[x, y])) FROM stored;
	ALTER TABLE stored ADD key float8 GENERATED ALWAYS AS ("Odd schema".borel_reduce(ARRAY[x, y], ranks())) STORED;
	CREATE INDEX ON stored (key);});
my $objects = 'SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_proc), count(*) FROM pg_depend';
my $before = sql($objects);
sql(q{SET search_path = ''; SELECT "Odd schema".borel_index('public.fitted', 'x, y')});

my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
sql('CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '-e', '-d', 'restored', $dump ], 'restore');
sql('REINDEX INDEX CONCURRENTLY fitted_borel_idx');

# Each query, with its rows. A generated key alone does not load the library; its queries' functions do.
my $distance = q{ARRAY[x, y]::float8[] OPERATOR("Odd schema".<->) '{7.1, 8}'};
my @cases = (
	(map { [ "SELECT x, y FROM $_ WHERE x = 7 AND y BETWEEN 7.5 AND 8.5", $_ ] } qw(fitted handmade)),
	[ q{SELECT x, y FROM stored WHERE "Odd schema".borel_within(ARRAY[x, y], '{7, 8}', '{7, 8}')}, 'stored' ],
	map { [ "SELECT x, y FROM $_ ORDER BY $distance LIMIT 1", "$_, nearest" ] } qw(fitted handmade stored));
for my $database (qw(postgres restored))
{
	$node->safe_psql($database, 'ANALYZE');
	like($node->safe_psql($database, "EXPLAIN $_->[0]; $_->[0]"), qr/BorelScan.*\)\n7\|8\z/s, "$database: $_->[1], in a first statement")
	  for @cases;
}

like(
	sql(qq{
		SELECT set_config(name, 'on', false) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
		EXPLAIN ANALYZE $cases[3][0]; $cases[3][0]}),
	qr/Workers Launched: 1.*BorelScan.*\n7\|8\z/s, 'in a parallel worker');

sql('DROP INDEX fitted_borel_idx');
is(sql($objects), $before, 'a dropped index leaves nothing behind');

SKIP:
{
	skip 'pgvector is not installed', 4 unless sql("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'");
	sql('CREATE EXTENSION vector');
	for my $type (qw(vector halfvec))
	{
		sql(qq{
			CREATE TABLE ${type}s AS SELECT ARRAY[x / 7.0, y / 3.0]::$type AS v FROM fitted;
			SELECT "Odd schema".borel_index('${type}s', 'v'); ANALYZE ${type}s});
		my $query = "SELECT v <-> '[3.3, 9.1]' d FROM ${type}s WHERE v <+> '[3, 9]' <= 1 ORDER BY d LIMIT 30";
		like(sql("SET enable_sort = off; EXPLAIN $query"), qr/BorelScan.*Index Cond.*Order By/s, "$type: the plan");
		is(sql("SET enable_sort = off; $query"), sql("SET enable_indexscan = off; $query"), "$type: the rows");
	}
}

# Wide entries make a deep tree. Rows drift, so pages split at one end and are deleted at the other.
sql(q{
	ALTER DATABASE postgres SET search_path = public, "Odd schema";
	ALTER DATABASE postgres SET enable_seqscan = off;
	ALTER DATABASE postgres SET jit = off;
	CREATE SEQUENCE ids;
	CREATE TABLE moving (id bigint DEFAULT nextval('ids'), x float8 DEFAULT currval('ids') / 20, y int DEFAULT floor(random() * 3),
		filler text DEFAULT repeat('x', 480)) WITH (vacuum_truncate = off);
	CREATE INDEX ON moving ("Odd schema".borel_reduce(ARRAY[x, y], '{0, 0}', '{4000, 400}')) INCLUDE (filler);
	INSERT INTO moving SELECT FROM generate_series(1, 1000);
	ANALYZE moving});

# One statement has one snapshot, and x + 0 is no coordinate.
my $same = q{
	SELECT 1 / ((SELECT count(*) FROM moving WHERE x >= 0 AND y <= 1) = (SELECT count(*) FROM moving WHERE y + 0 <= 1) AND
		ARRAY(SELECT ARRAY[x, y] <-> ARRAY[last_value / 20 - 30, 1] d FROM moving ORDER BY d LIMIT 400) =
		ARRAY(SELECT ARRAY[x + 0, y] <-> ARRAY[last_value / 20 - 30, 1] d FROM moving ORDER BY d LIMIT 400))::int
	FROM (SELECT last_value FROM ids OFFSET 0) s};
is(scalar(() = sql("EXPLAIN $same") =~ /BorelScan/g), 2, 'the readers use the index');
$node->pgbench(
	'-n -c 4 -t 80 --random-seed=1', 0, [qr{processed: 320/320}], [qr/\A[^\n]*seed to 1\n\z/],
	'searches agree with table scans while pages split and are deleted',
	{
		'borel_read@5' => $same,
		'borel_write@4' => q{INSERT INTO moving SELECT FROM generate_series(1, 100);
			DELETE FROM moving WHERE ctid = ANY (ARRAY(SELECT ctid FROM moving WHERE x < (SELECT last_value / 20 - 50 FROM ids) FOR UPDATE SKIP LOCKED))},
		'borel_vacuum@1' => 'VACUUM (INDEX_CLEANUP on) moving'
	});

done_testing();
