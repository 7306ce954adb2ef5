# pgvector's types and operators against a table scan: every shape of query, a crash, extremes, recall.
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

	# Half of the rows go, and some come back by inserts that only WAL holds.
	sql("DELETE FROM t WHERE id % 40 BETWEEN 20 AND 39; VACUUM t; CHECKPOINT;
		 INSERT INTO t SELECT id, id % 301, ($value)::$type FROM points WHERE id % 40 >= 20 AND id <= 3000");
	$node->stop('immediate');
	$node->start;
	is( sql(qq{
			SELECT count(kann_check(indexrelid, true)) FROM pg_index WHERE indrelid = 't'::regclass;
			SELECT DISTINCT ordered('t', format('v %s %L', op, v), 20)
			FROM t, unnest('{@{[ join ',', map { $_->[0] } values %$metrics ]}}'::text[]) op WHERE id = 21}),
		@metrics . "\nok", "$name: sound after VACUUM, inserts and a crash");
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

# Recall at a setting that reads few of the cells, in an index that is half built and half grown.
sql('CREATE TABLE drawn AS SELECT id, near(id % 150, 24, 1.2) AS p FROM generate_series(1, 16100) id');
for ([qw(vector cosine p)], [qw(halfvec l2 p)], [qw(real[] ip p)], [ 'bit(256)', 'hamming', 'bitvec_project(p, 256)' ])
{
	my ($type, $metric, $value) = @$_;
	my $class = $type =~ s/real../float4/r =~ s/\(.*//r . "_${metric}_ops";
	my $recall = sql(qq{
		CREATE TEMP TABLE r AS SELECT ${value}::$type AS v FROM drawn WHERE id <= 8000;
		CREATE INDEX r_v ON r USING kann (v $class);
		INSERT INTO r SELECT $value FROM drawn WHERE id BETWEEN 8001 AND 16000;
		SET kann.recall = 0.9;
		SELECT recall FROM kann_recall('r_v', 10, 'SELECT ${value}::$type FROM drawn WHERE id > 16000')});
	ok($recall >= 0.88 && $recall < 1, "$class: recall $recall at 0.9");
}

done_testing();
