# The extension knn_borel_vector, as a database owner who is no superuser meets it.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('companion');
$node->init;
$node->append_conf('postgresql.conf', "autovacuum = off\nlog_statement = none");
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE ROLE owner; CREATE ROLE watcher IN ROLE pg_monitor; CREATE ROLE stranger;
	CREATE DATABASE app OWNER owner;
	ALTER DATABASE app SET search_path = public, "Their Schema"});

sub sql { return $node->safe_psql('app', "SET SESSION AUTHORIZATION owner; $_[0]") }
sub messages { return ($node->psql('app', "SET SESSION AUTHORIZATION owner; $_[0]"))[2] }

unless (sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"))
{
	like(messages('CREATE EXTENSION knn_borel_vector CASCADE'),
		qr/extension "vector" is not available.*must first be installed/s, 'without pgvector, the error names it');
	done_testing();
	exit;
}

is( $node->safe_psql(
		'postgres', q{
		CREATE EXTENSION knn_borel_vector CASCADE;
		SELECT count(*), bool_and(amvalidate(oid)) FROM pg_opclass
		WHERE opcname ~ '^(vector|halfvec|bit)_' AND opcmethod = (SELECT oid FROM pg_am WHERE amname = 'kann')}),
	'10|t',
	'CASCADE creates all three extensions, with valid classes');

# Not every build of pgvector is trusted.
$node->safe_psql(
	'app', q{
	CREATE SCHEMA "Their Schema"; GRANT USAGE ON SCHEMA "Their Schema" TO PUBLIC;
	CREATE EXTENSION vector SCHEMA "Their Schema"});
sql(q{
	SET search_path = '';
	CREATE EXTENSION knn_borel_vector SCHEMA public CASCADE;
	RESET search_path;
	CREATE FUNCTION point_at(id int, length int) RETURNS real[] IMMUTABLE
	RETURN ARRAY(SELECT hashint4(id * length + j) / 2147483648::real FROM generate_series(1, length) j);
	CREATE TABLE t AS
	SELECT id, p::vector(12) AS v, p::halfvec(12) AS h, binary_quantize(p::vector)::bit(12) AS b, p[1] > 0 AS label
	FROM generate_series(1, 2000) id, point_at(id, 12) p;
	CREATE TABLE unsized AS SELECT id, v::vector AS v FROM t;
	CREATE TABLE wide AS SELECT id, point_at(id, 3072)::vector(3072) AS v FROM generate_series(1, 100) id});

# Each index, with its table, column, class and operator.
my %operators = (l2 => '<->', cosine => '<=>', ip => '<#>', l1 => '<+>');
my %indexes = (
	(map { ("v_$_" => [ 't', 'v', "vector_${_}_ops", $operators{$_} ]) } keys %operators),
	(map { ("h_$_" => [ 't', 'h', "halfvec_${_}_ops", $operators{$_} ]) } keys %operators),
	b_hamming => [ 't', 'b', '', '<~>' ],
	b_jaccard => [ 't', 'b', 'bit_jaccard_ops', '<%>' ],
	unsized_l2 => [ 'unsized', 'v', '', '<->' ],
	wide_cosine => [ 'wide', 'v', 'vector_cosine_ops', '<=>' ]);
sql(join '', map { my ($table, $column, $class) = @{ $indexes{$_} }; "CREATE INDEX $_ ON $table USING kann ($column $class);" }
	  sort keys %indexes);

# Each index gives the distances that pgvector's operator gives in a table scan.
sub searches_ok
{
	my ($when) = @_;
	for my $index (sort keys %indexes)
	{
		my ($table, $column, undef, $operator) = @{ $indexes{$index} };
		my $distance = "$column $operator (SELECT $column FROM $table WHERE id = 7)";
		my $search = "SELECT $distance FROM $table ORDER BY 1 LIMIT 10";
		my ($plan, $found, $expected) = split /\n--\n/, sql(
			qq{
			SET enable_seqscan = off; SET jit = off; SET kann.recall = 1;
			EXPLAIN $search; SELECT '--'; $search; SELECT '--';
			SELECT ($distance) + 0 FROM $table ORDER BY 1 LIMIT 10;
			DO \$\$ BEGIN PERFORM kann_check('$index', true); END \$\$});
		like($plan, qr/Index Name: $index$/m, "$when: $index is used");
		is($found, $expected, "$when: $index is exact");
	}
}
searches_ok('new');

my $notices = messages('BEGIN; CREATE INDEX ON unsized USING kann (v) WITH (m = 16, ef_construction = 64, lists = 100); ROLLBACK');
is_deeply([ sort $notices =~ /(?:NOTICE:  a kann index ignores option "|ERROR: +)(\w+)/g ],
	[qw(ef_construction lists m)], "pgvector's options draw a notice each");

my %errors = (
	'CREATE INDEX ON t USING kann (v) WITH (ef_search = 1)' => qr/unrecognized parameter "ef_search"/,
	'CREATE INDEX ON t USING kann (v halfvec_l2_ops)' => qr/does not accept data type vector/,
	"INSERT INTO unsized VALUES (0, '[1,2]')" => qr/vector has length 2, but index "unsized_l2" holds length 12/,
	"SELECT id FROM unsized ORDER BY v <-> '[1,2]' LIMIT 1" => qr/length 2, but .* length 12|different vector dimensions/,
	"CREATE TEMP TABLE mixed AS VALUES ('[1]'::vector), ('[1,2]'); CREATE INDEX ON mixed USING kann (column1)" =>
	  qr/vector has length 2, but .* holds length 1/,
	"SELECT id FROM t ORDER BY v <-> array_fill('NaN'::float8, '{12}') LIMIT 1" => qr/NaN/,
	"SELECT kann_recall('v_l2', queries => 'SELECT v FROM wide')" => qr/3072/,
	"SET SESSION AUTHORIZATION stranger; SELECT kann_info('v_l2')" => qr/permission denied/);
like(messages($_), $errors{$_}, $_) for sort keys %errors;

is( sql(q{
	BEGIN;
	INSERT INTO t (id, v) VALUES (-1, NULL), (-2, array_fill(0, '{12}'));
	SET enable_seqscan = off;
	SELECT id FROM t ORDER BY v <=> point_at(7, 12)::vector OFFSET 2000;
	ROLLBACK}),
	"-2\n-1", 'a zero vector and a NULL come last');
is(sql("SET SESSION AUTHORIZATION watcher; SELECT rows, length FROM kann_info('wide_cosine')"),
	'100|3072', 'kann_info is open to pg_monitor');

for my $column (qw(v h))
{
	cmp_ok(sql("SELECT recall FROM kann_recall('${column}_cosine', queries => 'SELECT $_ FROM t LIMIT 30')"),
		'>=', 0.95, "kann_recall of $column, with queries from $_")
	  for qw(v h);
	is( sql(qq{
		SELECT bool_and(borel_reduce($column, -1, 1) = borel_reduce(a, -1, 1) AND borel_reduce($column) = borel_reduce(a)
			AND bitvec_quantize($column) = bitvec_quantize(a) AND borel_decode(borel_encode($column)) = a)
		FROM t, LATERAL (SELECT ${column}::real[]::float8[]) _ (a)}),
		't', "functions of float8[] take $column");

	# With no cache, the classifier cannot hold the rows in memory.
	is( sql(qq{
		SET kann.recall = 1; SET kann.cache_size = 0;
		BEGIN;
		SELECT bool_and(knn_classify('t', '$column', 'label', q.$column, metric => 'l2')::bool = (SELECT mode() WITHIN GROUP (ORDER BY label)
			FROM (SELECT label FROM t ORDER BY ($column <-> q.$column) + 0 LIMIT 5) nearest))
		FROM t q WHERE id <= 20;
		SELECT pg_stat_get_xact_numscans('${column}_l2'::regclass) >= 20;
		COMMIT}),
		"t\nt", "knn_classify on $column votes as the nearest rows do, through the index");
}

my $dump = $node->basedir . '/app.dump';
command_ok([ 'pg_dump', '-Fc', '-f', $dump, $node->connstr('app') ], 'dump');
$node->safe_psql('postgres', 'DROP DATABASE app');
command_ok([ 'pg_restore', '--create', '--exit-on-error', '-d', $node->connstr('postgres'), $dump ], 'restore');
searches_ok('restored');

my $old = $node;
$old->stop;
$node = PostgreSQL::Test::Cluster->new('companion_upgraded');
$node->init;
my $bin = $node->config_data('--bindir');
chdir $node->basedir or die $!;
command_ok(
	[
		'pg_upgrade', '--no-sync', '-b', $bin, '-B', $bin, '-d', $old->data_dir, '-D', $node->data_dir,
		'-s', $node->host, '-p', $old->port, '-P', $node->port
	],
	'pg_upgrade');
$node->start;
sql('INSERT INTO t SELECT -id, v, h, b FROM t WHERE id < 200');
searches_ok('upgraded');

$node->safe_psql('app', 'DROP EXTENSION knn_borel_vector CASCADE');
is(sql('SELECT count(v), (SELECT count(*) FROM pg_indexes WHERE tablename = $$t$$) FROM t'),
	'2199|0', 'dropping it takes the indexes and leaves the columns');

done_testing();
