# What a session's history must not change: settings, memory, and the length that an index holds.
use strict;
use warnings;
use Kann;
use Test::More;

my $node = kann_node('session', '');
sql($node, q{
	CREATE TABLE t AS SELECT i AS id, live.code(i, 64) AS v FROM generate_series(1, 3000) i;
	CREATE ROLE app LOGIN;
	GRANT CREATE ON SCHEMA public TO app});

is( sql($node, q{
		SET kann.recall = 1; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
		SET min_parallel_table_scan_size = 0;
		SELECT v FROM t WHERE id = 1 \g /dev/null
		SELECT setting FROM pg_settings WHERE name = 'kann.recall'}),
	1, 'a setting survives loading the library in a parallel plan');

is( sql($node, q{
		SET SESSION AUTHORIZATION app;
		ALTER ROLE app SET kann.recall = 0.5;
		CREATE FUNCTION f() RETURNS text SET kann.recall = 0.7 RETURN current_setting('kann.recall');
		SELECT f()}),
	0.7, 'any role may store a setting before the library is loaded');

my $cycle = q{CREATE INDEX i ON wide USING kann (v) WITH (sketch_bits = 512, seed = %d); DROP INDEX i;};
my $memory = 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts;';
my ($before, $after) = split /\n/, sql($node,
	'CREATE TABLE wide AS SELECT live.code(i, 8192) AS v FROM generate_series(1, 50) i;'
	  . join('', map { sprintf($cycle, $_) . ($_ % 20 ? '' : $memory) } 1 .. 40));
cmp_ok($after - $before, '<', 1 << 20, 'dropped indexes leave no memory behind');

for (
	[ 'a rolled-back row', 'CREATE INDEX i ON l USING kann (v); BEGIN; INSERT INTO l VALUES (0, $${1}$$); ROLLBACK;' ],
	[ 'a deleted row', 'CREATE INDEX i ON l USING kann (v); INSERT INTO l VALUES (0, $${1}$$); DELETE FROM l;' ],
	[   'a row deleted before the build',
		'BEGIN; INSERT INTO l VALUES (0, $${1}$$); DELETE FROM l; CREATE INDEX i ON l USING kann (v); COMMIT;' ])
{
	is( sql($node, "CREATE TEMP TABLE l (id int, v float8[]); $_->[1]
			INSERT INTO l SELECT i, live.point(i, 3) FROM generate_series(1, 100) i;
			SELECT length, live.sound('i') FROM kann_info('i')"),
		'3|t', "$_->[0] does not fix the length");
}

is( sql($node, q{
		CREATE TABLE r AS SELECT i AS id, live.point(i, 8) AS v FROM generate_series(1, 20000) i;
		CREATE INDEX r_i ON r USING kann (v);
		SELECT pg_index_column_has_property('r_i', 1, 'distance_orderable')}),
	't', 'amproperty');
is(sql($node, q{SET client_min_messages = error; ALTER INDEX r_i SET (sketch_bits = 64); REINDEX INDEX r_i; SELECT live.sound('r_i')}),
	't', 'an option that ALTER INDEX accepts does not fail the rebuild');

sql($node, 'CREATE EXTENSION pageinspect');
my $meta = q{SELECT md5(substr(get_raw_page('r_i', 0), 65));};
my ($old, $new) = split /\n/, sql($node,
	"INSERT INTO r SELECT -i, live.point(-i, 8) FROM generate_series(1, 20) i; $meta VACUUM ANALYZE r; $meta");
isnt($new, $old, 'VACUUM ANALYZE recalibrates');

is( sql($node, q{
		CREATE TABLE p (id int, v float8[]) PARTITION BY HASH (id);
		CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		INSERT INTO p TABLE r; CREATE INDEX ON p USING kann (v); ANALYZE p;
		EXPLAIN SELECT id FROM p JOIN r USING (id) WHERE p.v <-> '{0,0,0,0,0,0,0,0}' <= 0.1}) =~ /rows=(\d+)/ && $1 < 200,
	1, 'a small radius is estimated to hold few rows of a partitioned table');

# The sanitizers' own memory would hide ours.
SKIP:
{
	skip 'under sanitizers', 1 if $ENV{SANITIZE};
	my $peak = q{SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)');};
	sql($node, q{CREATE TABLE longest AS
		SELECT (live.code(i, 64)::varbit::bit(65536) >> i * 100)::bitvec AS v FROM generate_series(1, 600) i});
	my ($least, $most) = split /\n/, sql($node, "SET maintenance_work_mem = '16MB'; $peak
		CREATE INDEX ON longest USING kann (v) WITH (sketch_bits = 2048, repeats = 8); $peak");
	cmp_ok($most - $least, '<', (32 + 48) * 1024, 'the largest sketches take little beyond shared_buffers');
}

done_testing();
