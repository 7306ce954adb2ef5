# A crash after each WAL record of a root split, a leaf split, a VACUUM that merges, a look-up split and a node split.
use strict;
use warnings;
use File::Path 'rmtree';
use Kann;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = kann_node('writer', 'wal_level = replica');
my $victim = PostgreSQL::Test::Cluster->new('victim');
$victim->init;
my $settings = slurp_file($victim->data_dir . '/postgresql.conf');
my $start = $victim->basedir . '/start';

sql($node, q{
	ALTER DATABASE template0 IS_TEMPLATE false; DROP DATABASE template0;
	ALTER DATABASE template1 IS_TEMPLATE false; DROP DATABASE template1;
	CREATE FUNCTION code(n int) RETURNS bitvec IMMUTABLE
		RETURN bitvec_project(ARRAY[sin(n / 1e3), cos(n / 1e3), live.noise(n, 0) / 4, live.noise(n, 1) / 4], 256);
	CREATE TABLE t WITH (vacuum_truncate = off) AS SELECT 0 AS id, live.stored(code(0)) AS v WITH NO DATA;
	CREATE INDEX i ON t USING kann (v, id)});
my $file = sql($node, "SELECT pg_relation_filepath('i')");
my $rows = 0;

sub count_pages
{
	my ($server, $test) = @_;
	my @pages = read_pages($server->data_dir . "/$file");
	return scalar grep { $test->($_, \@pages) } @pages;
}

sub is_orphan
{
	my ($page, $pages) = @_;
	my $owner = $pages->[ $page->{owner} ];
	return $page->{kind} == 0
	  || $page->{kind} == DATA && ($owner->{kind} != HEAD || $owner->{stamp} != $page->{stamp});
}

# Adds rows until the next one would raise `measure`, which a copy of the table finds out.
sub approach
{
	my ($measure) = @_;
	my $last = sql($node, qq{
		CREATE TEMP TABLE t (LIKE public.t);
		CREATE INDEX i ON t USING kann (v, id);
		CREATE FUNCTION pg_temp.next() RETURNS int LANGUAGE plpgsql AS \$\$
		DECLARE
			before bigint;
		BEGIN
			FOR n IN 1 .. 100000 LOOP
				before := CASE WHEN n > $rows THEN ($measure) END;
				INSERT INTO t VALUES (n, live.stored(code(n)));
				IF ($measure) > before THEN RETURN n; END IF;
			END LOOP;
		END \$\$;
		SELECT pg_temp.next()});
	sql($node, "INSERT INTO t SELECT n, live.stored(code(n)) FROM generate_series($rows + 1, $last - 1) n");
	$rows = $last;
	return "INSERT INTO t VALUES ($last, live.stored(code($last)))";
}

# Runs a command, then recovers from each prefix of its WAL that ends in a record of the index.
sub crash_throughout
{
	my ($name, $command, $unfinished_wanted) = @_;
	my $from = sql($node, 'DO $$ BEGIN PERFORM pg_switch_wal(); END $$; CHECKPOINT; SELECT pg_current_wal_insert_lsn()');
	rmtree($start);
	system_or_bail('cp', '-r', $node->data_dir, $start);
	rmtree([ "$start/postmaster.pid", glob "$start/pg_wal/0*" ]);
	write_file("$start/postgresql.conf", "$settings\nautovacuum = off\nshared_buffers = 4MB\n");

	my ($to, $segment) = split /\|/, sql($node, qq{$command; CREATE TABLE flush (); DROP TABLE flush;
		SELECT lsn, pg_walfile_name(lsn) FROM pg_current_wal_flush_lsn() lsn});
	my $wal = slurp_file($node->data_dir . "/pg_wal/$segment");
	my ($dump) = run_command([ 'pg_waldump', '-p', $node->data_dir . '/pg_wal', '-s', $from, '-e', $to ]);
	my @ends = map { hex($_) % length $wal } $dump =~ /^rmgr: Generic .*\n(?=.* lsn: \w+\/(\w+),)/mg;

	my ($unfinished, $orphaned) = (0, 0);
	for my $n (1 .. @ends)
	{
		my $folder = $victim->data_dir;
		rmtree($folder);
		system_or_bail('cp', '-r', $start, $folder);
		chmod 0700, $folder;
		write_file("$folder/pg_wal/$segment", substr $wal, 0, $ends[ $n - 1 ]);
		truncate "$folder/pg_wal/$segment", length $wal;
		$victim->start;
		$orphaned += count_pages($victim, \&is_orphan) > 0;

		# Inserts and VACUUM take turns at being the first to meet the unfinished work.
		my @repairs = ("INSERT INTO t SELECT -n, live.stored(code(n)) FROM generate_series(1, $rows, 8) n;", 'VACUUM t;');
		my $check = "SET client_min_messages = debug1; SELECT live.sound('i'); RESET client_min_messages;";
		my (undef, $out, $log) = $victim->psql('postgres', join "\n",
			$check, "SELECT live.strays('i', 10), live.agrees('i', condition => 'id > $rows * 4 / 5');",
			($n % 2 ? @repairs : reverse @repairs),
			'\warn repaired', $check, 'CHECKPOINT;');
		my ($before, $after) = split /^repaired$/m, $log;
		$unfinished += $before =~ /unfinished/;
		is_deeply(
			[ $out, grep(/ERROR|unfinished/, $after // $before), count_pages($victim, \&is_orphan) ],
			[ "t\n0|t\nt", 0 ],
			"$name, record $n of " . @ends . ': sound, then mended, with no page lost');
		$victim->stop('immediate');
	}
	cmp_ok(scalar @ends, '>=', 3, "$name: several records");
	ok($unfinished && $orphaned, "$name: some crashes left it unfinished") if $unfinished_wanted;
}

my $cells = "SELECT nullif(cells, 0) FROM kann_info('i')";
crash_throughout('root split', approach($cells), 1);
crash_throughout('leaf split', approach($cells), 1);

my $before = sql($node, "DELETE FROM t WHERE id < $rows * 0.7 AND id % 100 > 0; $cells");
crash_throughout('VACUUM', 'VACUUM t', 1);
cmp_ok(sql($node, $cells), '<', $before, 'that VACUUM merged cells');

# The first bucket of the look-up table splits when a row finds it full.
$rows = int((PAGE - PAYLOAD - 8) / 10);
$file = sql($node, "TRUNCATE t; INSERT INTO t SELECT n, live.stored(code(n)) FROM generate_series(1, $rows) n;
	SELECT pg_relation_filepath('i')");
crash_throughout('look-up split', 'INSERT INTO t VALUES (0, live.stored(code(0)))', 0);
sql($node, 'CHECKPOINT');
is(count_pages($node, sub { $_[0]{kind} == BUCKET }), 2, 'that insert split a bucket');

# The root of the substring tables, whose keys have 40 bytes here, deepens and splits between a row's two keys.
$rows = int((PAGE - PAYLOAD - 104) / 40 / 2);
$file = sql($node, "ALTER INDEX i SET (radius = 1); TRUNCATE t;
	INSERT INTO t SELECT n, live.stored(code(n)) FROM generate_series(1, $rows) n; SELECT pg_relation_filepath('i')");
crash_throughout('node split', 'INSERT INTO t VALUES (0, live.stored(code(0)))', 0);
sql($node, 'CHECKPOINT');
is(count_pages($node, sub { $_[0]{kind} == NODE }), 3, 'that insert split a node');

done_testing();
