# pgvector's types and operators against a table scan: every shape of query, and extremes.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('kann_pgvector');
$node->init;
$node->append_conf('postgresql.conf', "autovacuum = off\nlog_statement = none\nshared_buffers = 32MB\n");
$node->start;
plan skip_all => 'the server has no pgvector'
  unless $node->safe_psql('postgres', "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'");
$node->safe_psql('postgres',
	'CREATE EXTENSION knn_borel_vector CASCADE;' . join '', map { slurp_file("test/kann_$_.sql") } qw(setup shapes));

my $seed = 0;

sub sql
{
	my ($text) = @_;
	return $node->safe_psql('postgres', 'SET search_path = kann_test, public; SET jit = off; SET client_min_messages = warning;'
		  . 'DO $$ BEGIN PERFORM setseed(' . ++$seed / 100 . "); END \$\$; $text");
}

my %numbers = (l2 => [ '<->', 'l2_distance' ], cosine => [ '<=>', 'cosine_distance' ], l1 => [ '<+>', 'l1_distance' ],
	ip => [ '<#>', '-inner_product', 'inner_product' ]);
my %bits = (hamming => [ '<~>', 'hamming_distance' ], jaccard => [ '<%>', 'jaccard_distance' ]);

# Each type, its value, its metrics, and scales at which its arithmetic overflows or underflows.
for (
	[ 'vector(6)', 'p', \%numbers, '1e-30, 1e-22, 1e19, 1e30' ],
	[ 'halfvec(6)', 'p', \%numbers, '1e-7, 1e-5, 4e4' ],
	[ 'bit(256)', "CASE WHEN p[1] = 0 THEN repeat('0', 256)::varbit ELSE bitvec_project(p, 256)::varbit END", \%bits ])
{
	my ($type, $value, $metrics, $scales) = @$_;
	my ($name) = $type =~ /(\w+)/;
	my @metrics = sort keys %$metrics;
	sql("CALL make_tables('$type', \$\$$value\$\$, '{" . join(',', map { "${name}_${_}_ops" } @metrics) . "}')");
	is(sql('SELECT faults(' . join(', ', map { "'$_'" } @{ $metrics->{$_} }) . ')'), '', "$name, $_") for @metrics;
	next unless $scales;

	sql("INSERT INTO t SELECT 9000 + n * 10 + i, -n, ARRAY(SELECT x * scale FROM unnest(near(i, 6)) x)::$type
		 FROM unnest('{$scales}'::float8[]) WITH ORDINALITY s(scale, n), generate_series(1, 3) i;
		 DELETE FROM t a WHERE doc >= 0 AND id IN (SELECT id FROM t WHERE doc < 0)");
	is( sql(qq{
			SELECT string_agg(DISTINCT ordered('t', d, 12), ', '), bool_and(within('t WHERE ' || d || ' <= ' || radius) > 0)
			FROM (SELECT DISTINCT ON (doc) v FROM t WHERE doc <= 0 AND v IS NOT NULL ORDER BY doc, id) q,
				 format('v $metrics->{$_}[0] %L', v) d,
				 format('%L::float8', (by_table('SELECT id, ' || d || ' AS d FROM t ORDER BY d LIMIT 12')).ds[12]) radius}),
		'ok|t', "$name, $_: extremes")
	  for @metrics;
}

done_testing();
