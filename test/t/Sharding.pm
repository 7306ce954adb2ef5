# What the tests of docs/scaling.md share: its examples, the data, and the answers to expect.
package Sharding;

use strict;
use warnings;
use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(example start_node load_items $query $true_nearest logged_by approximate_ok classification_ok);

our $query = "'{3.1, 4.3, 5.45}'";

# From the lattice alone, with nothing of the extension's.
our $true_nearest = q{
	SELECT id FROM generate_series(0, 26999) id
	ORDER BY (id % 30 - 3.1) ^ 2 + (id / 30 % 30 - 4.3) ^ 2 + (id / 900 - 5.45) ^ 2 LIMIT 5};

sub example
{
	my ($tag) = @_;
	return scalar qx{test/sql-blocks -v tag=$tag docs/scaling.md};
}

# A server that logs each plan that it runs, with its settings.
sub start_node
{
	my ($name, @libraries) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	my $preload = join ',', @libraries, 'auto_explain';
	$node->init;
	$node->append_conf(
		'postgresql.conf', qq{
		shared_preload_libraries = '$preload'
		auto_explain.log_min_duration = 0
		log_statement = none
	});
	$node->start;
	return $node;
}

# A 30 x 30 x 30 lattice, with the class 'low' where the last coordinate is under 15.
sub load_items
{
	my ($coordinator) = @_;
	$coordinator->safe_psql(
		'postgres', q{
		INSERT INTO items
		SELECT id, CASE WHEN id / 900 < 15 THEN 'low' ELSE 'high' END, ARRAY[id % 30, id / 30 % 30, id / 900]
		FROM generate_series(0, 26999) id
	});
}

# Runs SQL on the coordinator. Returns its output, then what each shard logged meanwhile.
sub logged_by
{
	my ($coordinator, $sql, @shards) = @_;
	my @offsets = map { -s $_->logfile } @shards;
	my $output = $coordinator->safe_psql('postgres', $sql);
	return $output, map { slurp_file($shards[$_]->logfile, $offsets[$_]) } 0 .. $#shards;
}

sub approximate_ok
{
	my ($log, $name) = @_;
	like($log, qr/KannScan.*\n.*Index Name: items_embedding_idx.*\n.*\n.*Search: approximate/,
		"$name: the shard searches its index under a LIMIT");
}

# The live table, and a model trained on it, which is stored on the coordinator.
sub classification_ok
{
	my ($coordinator) = @_;
	my $classes = $coordinator->safe_psql(
		'postgres', qq{
		SELECT FROM knn_train('model', 'items', 'embedding', 'label', k => 5, scale => 'none');
		SELECT knn_classify('items', 'embedding', 'label', v), knn_predict('model', v)
		FROM (VALUES (${query}::float8[]), ('{3, 4, 20}')) queries (v);
	});
	is($classes =~ s/^\n//r, "low|low\nhigh|high", 'knn_classify and knn_predict');
}

1;
