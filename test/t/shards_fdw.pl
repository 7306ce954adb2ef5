# The postgres_fdw examples of docs/scaling.md, on a coordinator and two shards.
use strict;
use warnings;
use Sharding;
use Test::More;

my ($coordinator, @shards) = map { start_node($_) } qw(coordinator shard0 shard1);

$_->safe_psql('postgres', example('shard')) for @shards;
my @addresses = map { sprintf "host '%s', port '%d'", $_->host, $_->port } @shards;
$coordinator->safe_psql('postgres', example('coordinator') =~ s/host 'shard(\d)'/$addresses[$1]/gr);
load_items($coordinator);
for my $shard (@shards)
{
	cmp_ok($shard->safe_psql('postgres', 'ANALYZE items; SELECT count(*) FROM items'),
		'>', 12000, $shard->name . ' has its share');
}
my $expected = $coordinator->safe_psql('postgres', $true_nearest);

my (undef, $plan) = logged_by(
	$coordinator, qq{
	SET auto_explain.log_nested_statements = on;
	SET auto_explain.log_verbose = on;
	SELECT * FROM nearest($query, 5)
}, $coordinator);
is(scalar(() = $plan =~ /Remote SQL: .* ORDER BY .*<->.* LIMIT 5/g), 2, 'distance and LIMIT are sent');
is(scalar(() = $plan =~ /Async Foreign Scan/g), 2, 'the shards work at the same time') or diag $plan;

my %forms = (
	literal => "SELECT id FROM nearest($query, 5)",
	parameters => "SET plan_cache_mode = force_generic_plan;
		PREPARE search (float8[], int) AS SELECT id FROM nearest(\$1, \$2); EXECUTE search($query, 5)");
for my $form (sort keys %forms)
{
	my ($found, @logs) = logged_by($coordinator, $forms{$form}, @shards);
	is($found, $expected, "$form: the nearest rows");
	approximate_ok($_, $form) for @logs;
}

my ($found, @logs) =
  logged_by($coordinator, "SELECT id FROM items ORDER BY embedding <-> $query LIMIT 5", @shards);
is($found, $expected, 'through the parent: the nearest rows');
like($_, qr/SELECT .* ORDER BY .*<->.* NULLS LAST$/m, 'through the parent: no LIMIT is sent')
  for @logs;

is( $coordinator->safe_psql(
		'postgres', qq{
		SELECT knn_vote(label, distance) FROM nearest($query, 5);
		SELECT knn_vote(label, distance) FROM nearest('{3, 4, 20}', 5);
	}),
	"low\nhigh",
	'knn_vote');
classification_ok($coordinator);

$coordinator->safe_psql('postgres', example('settings'));
$shards[0]->safe_psql('postgres', "CREATE VIEW setting AS SELECT current_setting('kann.recall') AS recall");
is( $coordinator->safe_psql(
		'postgres', 'CREATE FOREIGN TABLE setting (recall text) SERVER shard0; TABLE setting'),
	0.9,
	'the setting reaches the shard');

done_testing();
