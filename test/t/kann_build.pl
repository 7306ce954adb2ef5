# Builds: in parallel, in little memory, watched, cancelled, beside writers, and from a dump.
use strict;
use warnings;
use Kann;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = kann_node('build', 'log_min_messages = debug1');
sql($node, q{
	CREATE TABLE reals AS SELECT i AS id, CASE WHEN i % 500 > 0 THEN live.point(i, 24) END AS v
	FROM generate_series(1, 20000) i});

for my $how ('', 'CONCURRENTLY')
{
	my $log_start = -s $node->logfile;
	is( sql($node, qq{
			SET min_parallel_table_scan_size = 0; SET maintenance_work_mem = '128MB';
			CREATE INDEX $how i ON reals USING kann (v);
			RESET ALL;
			SELECT rows, live.sound('i'), live.strays('i', 20) FROM kann_info('i');
			DROP INDEX i}),
		'20000|t|0', "parallel build $how");
	like(slurp_file($node->logfile, $log_start), qr/parallel worker/, 'it had a worker');
}
is( sql($node, q{
		SET min_parallel_table_scan_size = 0; SET maintenance_work_mem = '128MB'; SET max_parallel_workers = 0;
		CREATE INDEX i ON reals USING kann (v);
		SELECT live.sound('i');
		DROP INDEX i}),
	't', 'a parallel build that gets no worker');

# Workers calibrate while the leader logs the pages. With no profile, a search would read every cell.
sql($node, q{
	CREATE TABLE twins AS
		SELECT i AS id, sha256(int4send(CASE WHEN i % 100 > 0 THEN i ELSE 0 END))::bitvec AS v
		FROM generate_series(1, 60000) i;
	SET min_parallel_table_scan_size = 0; SET maintenance_work_mem = '128MB';
	CREATE INDEX twins_i ON twins USING kann (v)});
my $cells_read = sub {
	sql($node, q{SET kann.recall = 0.5;
		EXPLAIN ANALYZE SELECT id FROM twins ORDER BY v <~> sha256('')::bitvec LIMIT 10}) =~ /Cells Read: (\d+)/
	  or die 'the index was not used';
	return $1;
};
my $before = $cells_read->();
cmp_ok($before, '<', sql($node, "SELECT cells / 2 FROM kann_info('twins_i')"), 'a parallel build has a profile');
$node->stop('immediate');
$node->start;
is($cells_read->(), $before, 'which outlasts a crash');
is(sql($node, "SELECT live.sound('twins_i'), live.strays('twins_i', 53); DROP TABLE twins"),
	't|0', 'as do the cells and the look-up table');

# An index expression runs once in each scan of the table, and can report the phase from there.
sql($node, q{
	CREATE FUNCTION watch(id int, v float8[], cancel_in text) RETURNS float8[] IMMUTABLE LANGUAGE plpgsql AS $$
	DECLARE
		now text;
	BEGIN
		IF id = 10001 THEN
			PERFORM pg_stat_clear_snapshot();
			now := phase FROM pg_stat_progress_create_index WHERE pid = pg_backend_pid() AND blocks_done > 0;
			RAISE NOTICE '%', now;
			PERFORM pg_cancel_backend(pg_backend_pid()) WHERE now ~ cancel_in;
		END IF;
		RETURN v;
	END $$});
my (undef, undef, $notices) = $node->psql('postgres',
	"CREATE INDEX i ON reals USING kann (watch(id, v, 'never')); DROP INDEX i");
like($notices, qr/building index: sampling rows.*building index: assigning rows/s, 'phases are reported');
for my $phase (qw(sampling assigning))
{
	(undef, undef, $notices) = $node->psql('postgres', "CREATE INDEX i ON reals USING kann (watch(id, v, '$phase'))");
	like($notices, qr/$phase rows\n.*canceling statement/, "cancelled while $phase");
}

# Rows that change during a concurrent build reach the index by its second pass, or by inserts.
sql($node, 'CREATE SEQUENCE ids START 100000; CREATE INDEX ON reals (id)');
my $writers = start_clients($node, 2, 0, [ 1, q{
	\set id random(1, 20000)
	INSERT INTO reals SELECT i, live.point(i, 24) FROM nextval('ids') i;
	UPDATE reals SET v = live.point(:id + 50000, 24) WHERE id = :id;
	\sleep 1 ms} ]);
$node->poll_query_until('postgres', 'SELECT is_called FROM ids');
is(sql($node, "$_; SELECT live.sound('reals_i')"), 't', "$_, beside writers")
  for 'CREATE INDEX CONCURRENTLY reals_i ON reals USING kann (v)', 'REINDEX INDEX CONCURRENTLY reals_i';
is(stop_clients($writers), '', 'the writers saw no error');

# In the least memory, a build gives parents to a few hundred leaves at a time, hence a third level.
sql($node, q{
	CREATE FUNCTION vector(i int) RETURNS bitvec IMMUTABLE
		RETURN bitvec_project(ARRAY[sin(i / 3e4::float8), cos(i / 3e4::float8),
			live.noise(i, 0) / 20, live.noise(i, 1) / 20, live.noise(i, 2) / 20], 512);
	CREATE UNLOGGED TABLE codes AS SELECT i AS id, vector(i) AS v FROM generate_series(1, 320000) i;
	SET maintenance_work_mem = '1MB';
	CREATE INDEX codes_i ON codes USING kann (v)});
my $state = "SELECT depth, live.sound('codes_i'), live.strays('codes_i', 100) FROM kann_info('codes_i')";
is(sql($node, $state), '3|t|0', 'three levels, built in 1 MB');
cmp_ok(sql($node, "SELECT recall FROM kann_recall('codes_i', 10, 'SELECT vector(-i) FROM generate_series(1, 320000, 1000) i')"),
	'>=', 0.97, 'their recall');
is( sql($node, qq{
		INSERT INTO codes SELECT i, vector(i) FROM generate_series(320001, 324000) i;
		DELETE FROM codes WHERE id < 321000 AND id % 3000 > 0;
		VACUUM codes; $state}),
	'3|t|0', 'three levels, after splits and merges');

sql($node, q{
	DELETE FROM reals WHERE id > 5000;
	CREATE INDEX options_i ON codes USING kann (v bitvec_jaccard_ops) WITH (sketch_bits = 64, repeats = 2, seed = 5);
	DROP INDEX codes_i;
	CREATE DATABASE restored});
my $dump = $node->basedir . '/dump';
system_or_bail('pg_dump', '-Fc', '-f', $dump, $node->connstr('postgres'));
$node->command_ok([ 'pg_restore', '-e', '-j2', '-d', 'restored', $dump ], 'restore');
is( $node->safe_psql('restored',
		"SELECT live.sound('reals_i'), live.sound('options_i'), sketch_bits, repeats FROM kann_info('options_i')"),
	't|t|64|2', 'restored indexes are sound and keep their options');

done_testing();
