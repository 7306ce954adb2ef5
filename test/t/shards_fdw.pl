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

# Each recipe of docs/clients.md is sent to a shard, for each type that a driver may give its parameter.
$shards[0]->safe_psql('postgres', "CREATE TABLE pair AS SELECT '{0,0}'::float8[] AS embedding, 0::bitvec AS code");
$coordinator->safe_psql('postgres', 'CREATE FOREIGN TABLE pair (embedding float8[], code bitvec) SERVER shard0');
my %parameters = (
	'an array of doubles' => { 'float8[]' => '{3,4}' },
	'an array of floats' => { map { ("$_\[]" => '{3,4}') } qw(real smallint numeric) },
	'a vector as text' => { text => '[3, 4]', varchar => '[3. 4.]' },
	'bare hexadecimal' => { text => '000000000000001f' },
	'a string' => { text => 'x000000000000001f', varchar => 'x000000000000001f' },
	'bytes' => { bytea => '\\x000000000000001f' },
	'a 64-bit integer' => { map { ($_ => 31) } qw(smallint int bigint numeric) });
my $manual = PostgreSQL::Test::Utils::slurp_file('docs/clients.md');
for my $row (sort keys %parameters)
{
	my ($recipe) = $manual =~ /^\| $row.*? \| `(.*?)`/m;
	for my $type (sort keys $parameters{$row}->%*)
	{
		# postgres_fdw sends no function of a text parameter, but a custom plan has computed it already.
		my $mode = $type =~ /text|varchar/ ? 'auto' : 'force_generic_plan';
		my $execute = "EXECUTE q('$parameters{$row}{$type}');";
		like(
			$coordinator->safe_psql(
				'postgres', "SET plan_cache_mode = $mode;
				PREPARE q ($type) AS SELECT count(*) FROM pair WHERE $recipe = 5;" . $execute x 7 . "EXPLAIN VERBOSE $execute"),
			qr/\A(1\n){7}.*Remote SQL: [^\n]* WHERE /s, "$recipe is sent with a parameter of type $type");
	}
}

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
