# The Citus examples of docs/scaling.md, on a coordinator and two workers, where Citus is installed.
use strict;
use warnings;
use Sharding;
use Test::More;

chomp(my $share = qx{pg_config --sharedir});
plan skip_all => 'Citus is not installed' unless -e "$share/extension/citus.control";

my ($coordinator, @workers) = map { start_node($_, 'citus') } qw(coordinator worker0 worker1);

# Citus would otherwise reach a node's own shards by TCP.
for my $node ($coordinator, @workers)
{
	$node->append_conf('postgresql.conf', sprintf "citus.local_hostname = '%s'", $node->host);
	$node->reload;
	$node->safe_psql('postgres', 'CREATE EXTENSION citus');
}
$coordinator->safe_psql('postgres',
	sprintf "SELECT citus_set_coordinator_host('%s', %d)", $coordinator->host, $coordinator->port);
$coordinator->safe_psql('postgres', sprintf "SELECT citus_add_node('%s', %d)", $_->host, $_->port)
  for @workers;

$coordinator->safe_psql('postgres', example('citus'));
load_items($coordinator);
$coordinator->safe_psql('postgres', 'ANALYZE items');

my ($found, @logs) =
  logged_by($coordinator, "SELECT id FROM items ORDER BY embedding <-> $query LIMIT 5", @workers);
is($found, $coordinator->safe_psql('postgres', $true_nearest), 'the nearest rows');
approximate_ok($_, 'top-k') for @logs;

(undef, @logs) =
  logged_by($coordinator, "SELECT knn_classify('items', 'embedding', 'label', $query)", @workers);
approximate_ok($_, 'knn_classify') for @logs;
classification_ok($coordinator);

is( $coordinator->safe_psql(
		'postgres', qq{
		SELECT knn_vote(label, distance)
		FROM (SELECT label, embedding <-> $query AS distance FROM items ORDER BY distance LIMIT 5) nearest
	}),
	'low',
	'knn_vote');

# Reading a column keeps the expression on the workers.
is( $coordinator->safe_psql(
		'postgres', qq{
		SET citus.propagate_set_commands = 'local';
		BEGIN;
		SET LOCAL kann.recall = 0.9;
		SELECT count(DISTINCT port), min(recall), max(recall) FROM (
			SELECT current_setting('port' || left(label, 0)) AS port,
				current_setting('kann.recall' || left(label, 0)) AS recall
			FROM items OFFSET 0) settings;
		COMMIT;
	}),
	'2|0.9|0.9',
	'the setting reaches both workers');

done_testing();
