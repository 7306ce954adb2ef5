# Immediate stops while clients insert, split and vacuum.
use strict;
use warnings;
use Kann;
use Test::More;

my $node = kann_node('crash', '');

# Wide rows take several WAL records each, and their cells split often.
my %vector = (
	reals => 'live.point(i, 7) || i / 200::float8',
	wide => 'live.point(i, 7) || array_fill(i / 2e4::float8, \'{4200}\')',
	unlogged => 'live.point(i, 8)',
	hashes => '(hashint8extended(i % 1500, 0) # (1::bigint << i % 61))::bitvec');
my $type = sql($node, 'SELECT pg_typeof(live.stored(live.point(1, 1)))');
my %batch = (reals => 200, wide => 20, unlogged => 50, hashes => 100);
my %definition = (reals => '(v, tenant, note)', hashes => '(v) WITH (radius = 3)');

sub insert
{
	my ($table) = @_;
	return "INSERT INTO $table SELECT i, $vector{$table}, i % 7, repeat('x', i % 50)
		FROM (SELECT nextval('ids')::int i FROM generate_series(1, $batch{$table})) s;";
}

sql($node, 'CREATE SEQUENCE ids');
sql($node, 'CREATE ' . ($_ eq 'unlogged' ? 'UNLOGGED' : '') . " TABLE $_ (id int, v " . ($_ eq 'hashes' ? 'bitvec' : $type)
	  . ", tenant int, note text); CREATE INDEX ${_}_i ON $_ USING kann " . ($definition{$_} // '(v)') . ';' . insert($_))
  for keys %vector;

for my $round (1 .. 4)
{
	my $writers = start_clients($node, 2, 0, map { [ 1, insert($_) ] } keys %vector);
	my $vacuum = start_clients($node, 1, 0, [ 1, q{
		DELETE FROM reals WHERE id < (SELECT last_value - 8000 FROM ids);
		DELETE FROM wide WHERE id < (SELECT last_value - 8000 FROM ids);
		DELETE FROM hashes WHERE id < (SELECT last_value - 8000 FROM ids);
		VACUUM reals, wide, hashes;} ]);

	# Every other stop is timed by a VACUUM.
	my $goal = sql($node, 'SELECT last_value + 4000 FROM ids');
	my $moment = $round % 2 ? 'true' : 'EXISTS (SELECT FROM pg_stat_progress_vacuum)';
	my $committed = sql($node, qq{
		SET statement_timeout = '180s';
		DO \$\$ BEGIN
			WHILE NOT ((SELECT last_value FROM ids) > $goal AND $moment) LOOP
				PERFORM pg_sleep(0.002), pg_stat_clear_snapshot();
				COMMIT;
			END LOOP;
		END \$\$;
		SELECT max(id) FROM reals});
	$node->stop('immediate');
	stop_clients($_) for $writers, $vacuum;
	$node->start;

	cmp_ok(sql($node, 'SELECT max(id) FROM reals'), '>=', $committed, "stop $round: commits survive");
	is(sql($node, "SELECT live.sound('reals_i'), live.strays('reals_i', 10), kann_check('wide_i', true)"),
		't|0|', "stop $round: no row is lost or doubled");
	is(sql($node, q{SELECT live.agrees('reals_i', condition => $$tenant = 3 AND note < 'xxxxxxxxx'$$)}),
		't', "stop $round: the filter columns are the rows' own");
	is(sql($node, "SELECT live.sound('hashes_i')"), 't', "stop $round: the substring tables hold every row");
	is(sql($node, "SELECT rows FROM kann_info('unlogged_i');" . insert('unlogged') . "SELECT live.sound('unlogged_i')"),
		"0\nt", "stop $round: the unlogged index is empty, and usable");
}

done_testing();
