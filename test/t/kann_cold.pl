# Searches whose pages must come from the disk give the answers of those that find them in memory.
use strict;
use warnings;
use Fcntl qw(O_DIRECT O_RDONLY);
use Kann;
use Test::More;

my $node = kann_node('cold', '');
plan skip_all => 'the server has no debug_io_direct' if sql($node, 'SHOW server_version_num') < 160000;
plan skip_all => 'the file system has no direct I/O'
  unless sysopen my $file, $node->data_dir . '/PG_VERSION', O_RDONLY | O_DIRECT;
sql($node, q{
	CREATE TABLE t AS
	SELECT i AS id, i % 7 AS tenant, live.point(i, 100) AS v, live.code(i % 3000, 2048) AS code FROM generate_series(1, 12000) i;
	CREATE INDEX ON t USING kann (v, tenant);
	CREATE INDEX ON t USING kann (code);
	VACUUM ANALYZE t});

my @queries;
for my $distance ('v <-> live.point(-n, 100)', 'code <~> live.code(-n, 2048)')
{
	push @queries, map { qq{
		SET enable_seqscan = off; SET kann.recall = $_->[0];
		SELECT ARRAY(SELECT ($distance, id)::text FROM t WHERE $_->[1] ORDER BY $distance LIMIT 20)
		FROM generate_series(1, 5) n;
		SELECT sum(pg_stat_get_xact_numscans(indexrelid)) FROM pg_index WHERE indrelid = 't'::regclass} }
	  [ 0.9, 'true' ], [ 0.9, 'tenant = 3' ], [ 1, 'true' ];
}
my @warm = map { sql($node, "BEGIN; $_") } @queries;
is(scalar(grep { /\n5$/ } @warm), scalar @queries, 'every query uses an index');

$node->append_conf('postgresql.conf', "debug_io_direct = data\nshared_buffers = 1MB");
$node->restart;
is(sql($node, "BEGIN; $queries[$_]"), $warm[$_], "query $_") for 0 .. $#queries;

done_testing();
