# An exact join by index loses and repeats no row while cells split and merge under it.
use strict;
use warnings;
use Kann;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = kann_node('join_load', 'max_parallel_workers_per_gather = 0');

# The rows drift, so that cells keep splitting at one end and emptying at the other.
my %vector = (
	reals => 'live.point(i, 39) || i / 200::float8',
	codes => 'bitvec_project(live.point(i, 2) || ARRAY[3 * sin(i / 9e3), 3 * cos(i / 9e3)]::float8[], 512)');
my %operator = (reals => '<->', codes => '<~>');
my (@writes, @reads);
for my $table (sort keys %vector)
{
	my $insert = "INSERT INTO $table SELECT i, $vector{$table}
		FROM (SELECT nextval('${table}_id')::int i FROM generate_series(1, %d)) s;";
	my $type = $table eq 'reals' ? 'float8[]' : 'bitvec';

	sql($node, "CREATE TABLE $table (id int, v $type) WITH (vacuum_truncate = off); CREATE SEQUENCE ${table}_id;
		CREATE INDEX ${table}_i ON $table USING kann (v);" . sprintf($insert, 3000));
	push @writes, [ 1, sprintf($insert, 300) . "DELETE FROM $table WHERE id < (SELECT last_value - 3000 FROM ${table}_id); VACUUM $table;" ];

	# One statement has one snapshot. A difference from the scan divides by zero.
	push @reads, [ 1, "SET kann.recall = 1;
		SELECT CASE WHEN bool_and(found = wanted) THEN 1 ELSE 1 / (0 * count(*)) END
		FROM (SELECT query_id, array_agg(distance ORDER BY rank) AS found
		      FROM knn_graph('$table', 'id', 'v', 30, NULL::int) WHERE query_id % 300 = 0 GROUP BY 1) j,
		     $table q,
		     LATERAL (SELECT ARRAY(SELECT d FROM (SELECT t.v $operator{$table} q.v FROM $table t WHERE t.id <> q.id OFFSET 0) s (d)
		                           ORDER BY d LIMIT 30)) w (wanted)
		WHERE q.id = query_id;" ];
	like(
		($node->psql('postgres', "SET client_min_messages = debug1; SELECT FROM knn_graph('$table', 'id', 'v', 30)"))[2],
		qr/join by index/, "$table: the join reads the index");
}

my $writer = start_clients($node, 1, 0, @writes);
is(finish_clients(start_clients($node, 1, 16, @reads)), '', 'joins agree with scans');
is(stop_clients($writer), '', 'the writer');

done_testing();
