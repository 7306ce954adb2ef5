# A database owner who is no superuser can create the extension in any schema, beside pgvector, and use
# every part of it without that schema in the search_path.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('install');
$node->init;
$node->start;
$node->safe_psql('postgres', 'CREATE ROLE owner; CREATE DATABASE app OWNER owner');

sub as_owner
{
	return $node->safe_psql('app', "SET SESSION AUTHORIZATION owner; SET search_path = ''; $_[0]");
}

# Points on a line at 1 to 300, and the class 'low' up to 100.
as_owner(
	q{
	CREATE TABLE public.points AS
	SELECT id, ARRAY[id, 0]::float8[] AS v, CASE WHEN id <= 100 THEN 'low' ELSE 'high' END AS class
	FROM generate_series(1, 300) id
});

for my $s ('public', '"My Schema; x"')
{
	as_owner("CREATE SCHEMA IF NOT EXISTS $s; CREATE EXTENSION knn_borel SCHEMA $s");
	as_owner(
		qq{
		CREATE TABLE public.t AS
		SELECT *, id::bigint::$s.bitvec AS code, $s.borel_reduce(v, 0, 512) AS key FROM public.points;
		CREATE INDEX t_kann ON public.t USING kann (v);
		CREATE INDEX ON public.t (key);
		SELECT $s.knn_train('public.model', 'public.t', 'v', 'class');
	});

	my $nearest = "SELECT id FROM public.t ORDER BY v OPERATOR($s.<->) '{7.25, 0}' LIMIT 3";
	my $within = "SELECT id FROM public.t WHERE $s.knn_within(v, '{7.25, 0}', 1) ORDER BY id";
	like(as_owner("SET enable_seqscan = off; EXPLAIN $_"), qr/t_kann/, "index plan in $s")
	  for $nearest, $within;

	my %answers = (
		$nearest => "7\n8\n6",
		$within => "7\n8",
		"SELECT recall FROM $s.kann_recall('public.t_kann', 1)" => 1,
		"SELECT $s.kann_check('public.t_kann', true)" => '',
		"SELECT count(*) FROM $s.knn_pairs('public.t', 'id', 'code', 1)" => scalar(grep { $_ >= 1 && $_ <= 300 }
			  map { my $id = $_; map { $id & $_ ? () : $id | $_ } map { 2**$_ } 0 .. 8 } 1 .. 300),
		"SELECT $s.knn_classify('public.t', 'v', 'class', '{50, 1}')" => 'low',
		"SELECT $s.knn_predict('public.model', '{250, 0}')" => 'high',
		"SELECT sum(count) FROM $s.knn_confusion('public.model')" => 300,
		"SELECT $s.borel_classify('public.t', 'key', 'class', key) FROM public.t WHERE id = 50" => 'low');
	is(as_owner("SET enable_seqscan = off; $_"), $answers{$_}, $_) for sort keys %answers;

	as_owner('DROP EXTENSION knn_borel CASCADE; DROP TABLE public.t CASCADE');
	as_owner('DROP TABLE IF EXISTS public.model');
}

SKIP:
{
	skip 'pgvector is not installed', 2
	  unless $node->safe_psql('postgres', "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'");

	for my $order ([qw(vector knn_borel)], [qw(knn_borel vector)])
	{
		my $distances = $node->safe_psql(
			'postgres', qq{
			BEGIN;
			CREATE EXTENSION $order->[0];
			CREATE EXTENSION $order->[1];
			SELECT '[0,0]'::vector <-> '[3,4]', '{0,0}'::float8[] <-> '{3,4}',
				'[0,0]'::vector::real[]::float8[] <-> '{3,4}',
				B'0110' <~> B'0101', B'0110'::varbit <~> B'0101'::varbit, '0110'::bitvec <~> '0101';
			ROLLBACK;
		});
		is($distances, '5|5|5|2|2|2', "both sets of operators work after creating @$order");
	}
}

done_testing();
