# Writers, readers, VACUUM and cancelled statements at once, with a standby that is queried too.
use strict;
use warnings;
use Kann;
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = kann_node('primary', '', allows_streaming => 1);
$primary->backup('start');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'start', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'max_standby_streaming_delay = -1');
$standby->start;

# Reals and codes drift, so that cells keep splitting at one end and emptying at the other.
my %vector = (
	reals => 'live.point(i, 39) || i / 200::float8',
	hashes => '(hashint8extended(i % 1500, 0) # (1::bigint << i % 61))::bitvec',
	codes => 'bitvec_project(live.point(i, 2) || ARRAY[3 * sin(i / 9e3), 3 * cos(i / 9e3)]::float8[], 512)');
my @tables = sort keys %vector;
my $window = 4000;

sub insert
{
	my ($table, $rows) = @_;
	return "INSERT INTO $table SELECT i, CASE WHEN i % 50 > 0 THEN $vector{$table} END
		FROM (SELECT nextval('${table}_id')::int i FROM generate_series(1, $rows)) s;\n";
}

# The standby stops if replaying a record gives a page other than the primary's.
sql($primary, join '', 'SET wal_consistency_checking = generic;', map {
	my $type = $_ eq 'reals' ? 'float8[]' : 'bitvec';
	"CREATE TABLE $_ (id int, v $type) WITH (vacuum_truncate = off); CREATE SEQUENCE ${_}_id;
	CREATE INDEX ${_}_i ON $_ USING kann (v)" . ($_ eq 'hashes' ? ' WITH (radius = 2);' : ';') . insert($_, 1700)
	  . "DELETE FROM $_ WHERE id < 1200 OR id % 3 = 0; VACUUM $_;"
} @tables);
sql($primary, insert($_, $window)) for @tables;
$primary->wait_for_catchup($standby);
is(sql($standby, "SELECT live.sound('${_}_i')"), 't', "$_: replay passes the consistency check")
  for @tables;

my @reads = map {
	([ 2, "\\set pick random(1, 1000000)\nSELECT live.agrees('${_}_i', :pick);" ],
		[ 1, "SELECT kann_check('${_}_i', true);" ])
} @tables;

# A client changes only its own quarter of the rows, so that none waits for another's.
my @writes = map {
	([  20, insert($_, 80) . "DELETE FROM $_ WHERE id % 4 = :client_id
			AND id < (SELECT last_value - $window FROM ${_}_id);" ],
		[ 2, "UPDATE $_ SET v = (SELECT $vector{$_} FROM abs(id - 1) i) WHERE id % 100 = :client_id;" ],
		[ 2, 'BEGIN;' . insert($_, 40) . 'ROLLBACK;' ])
} @tables;

my $sleep = "\n\\sleep 20 ms";
my $vacuum = start_clients($primary, 1, 0, [ 1, "VACUUM reals, codes, hashes;$sleep" ]);
my $readers = start_clients($standby, 1, 0, @reads);
for my $round (1 .. 4)
{
	my $writers = start_clients($primary, 4, 30, @writes, @reads);

	# Some of these are cancelled in the middle of a split. A timeout signals its process twice, and
	# the server reports the second as a user's request.
	my (undef, undef, $errors) = $primary->psql('postgres',
		join('', map { 'SET statement_timeout = ' . (2 + $_ % 5) . ';' . insert($tables[ $_ % @tables ], 100) } 1 .. 20),
		on_error_stop => 0);
	is(join('', grep { /ERROR|FATAL/ && !/canceling statement/ } split /^/, $errors), '',
		"round $round: cancelled inserts");
	is(finish_clients($writers), '', "round $round: four clients");
	sql($primary, 'VACUUM reals, codes, hashes');
}
is(stop_clients($vacuum), '', 'VACUUM beside them');
is(stop_clients($readers), '', 'queries on the standby');

$primary->wait_for_catchup($standby);
$standby->promote;
for my $table (@tables)
{
	is(sql($primary, "SELECT live.sound('${table}_i'), live.strays('${table}_i', 5)"), 't|0', "$table: sound");
	is(sql($standby, insert($table, 1500) . "VACUUM $table; SELECT live.sound('${table}_i')"),
		't', "$table: sound and writable after promotion");

	# The window has passed five times; an index that reused nothing would be that many times a fresh one.
	my ($worn, $fresh) = split /\n/, sql($primary,
		"SELECT pg_relation_size('${table}_i'); REINDEX TABLE $table; SELECT pg_relation_size('${table}_i')");
	cmp_ok($worn / $fresh, '<', 3.5, "$table: the size levels off");
}

done_testing();
