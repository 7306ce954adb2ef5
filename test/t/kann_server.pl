# What the server expects of an access method: VACUUM's cost delay, old_snapshot_threshold, search_path.
use strict;
use warnings;
use Kann;
use Test::More;

my $node = kann_node('server', '');
my $version = sql($node, 'SHOW server_version_num');
if ($version < 170000)
{
	$node->append_conf('postgresql.conf', 'old_snapshot_threshold = 0');
	$node->restart;
}

# The vectors are toasted, so the table's few pages cannot reach the cost limit by themselves.
sql($node, q{
	CREATE TABLE t AS SELECT i AS id, live.point(i, 2000) AS v FROM generate_series(1, 1000) i;
	CREATE INDEX i ON t USING kann (v)});
my $vacuum = start_clients($node, 1, 0, [ 1, q{
	SELECT count(*) FROM generate_series(1, 5) n, kann_check(CASE WHEN n > 0 THEN 'i'::regclass END);
	SET vacuum_cost_delay = 100; SET vacuum_cost_limit = 200; SET vacuum_cost_page_miss = 1; SET vacuum_cost_page_dirty = 0;
	UPDATE t SET v = live.point(-id, 2000) WHERE id = 1;
	VACUUM (INDEX_CLEANUP on, PROCESS_TOAST off) t;} ]);
ok( $node->poll_query_until('postgres', q{
		SELECT wait_event = 'VacuumDelay' FROM pg_stat_activity JOIN pg_stat_progress_vacuum USING (pid)
		WHERE phase = 'vacuuming indexes'}),
	'VACUUM sleeps for the index pages that it reads');
stop_clients($vacuum);

if ($version < 170000)
{
	# At a threshold of 0, a snapshot is too old after five seconds. The search reads no page of the table.
	sql($node, q{
		CREATE TABLE s AS SELECT i AS id, ARRAY[i]::float8[] AS v FROM generate_series(1, 1000) i;
		CREATE INDEX ON s USING kann (v)});
	my $other = 'psql -qd "' . $node->connstr('postgres') . '"';
	my (undef, undef, $error) = $node->psql('postgres', qq{
		SET enable_seqscan = off;
		BEGIN ISOLATION LEVEL REPEATABLE READ;
		SELECT 1;
		\\! $other -c 'DELETE FROM s WHERE id = 1' -c 'DO \$\$ BEGIN PERFORM pg_sleep(6); END \$\$' -c 'VACUUM s' -c 'INSERT INTO s TABLE s'
		SELECT count(*) FROM s WHERE v <-> '{-5}' < 0.5});
	like($error, qr/snapshot too old/, 'an old snapshot may not read index pages that have changed');
}
else
{
	is( sql($node, q{
			CREATE FUNCTION with_path(x float8) RETURNS float8[] IMMUTABLE LANGUAGE plpgsql
			AS $$ BEGIN RETURN ARRAY[x, length(current_setting('search_path'))]; END $$;
			CREATE TABLE e AS SELECT 1::float8 AS x;
			CREATE INDEX e_i ON e USING kann (with_path(x));
			SELECT kann_check('e_i', true), 'sound'}),
		'|sound', 'kann_check evaluates expressions under the search_path of CREATE INDEX');
}

done_testing();
