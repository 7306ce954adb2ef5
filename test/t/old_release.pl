# Indexes, models and Borel keys made by the build of release 0.1.0 give the same answers under today's
# build, before and after ALTER EXTENSION UPDATE, and can still be written to. test/run stages that build.
use strict;
use warnings;
use Cwd 'abs_path';
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'this checkout lacks the commit of release 0.1.0' unless -d 'old_release';

# The library is replaced below, so the server needs an installation that no other test uses.
chomp(my @today = qx{pg_config --pkglibdir --sharedir});
chomp(my @folders = qx{"$ENV{PG_CONFIG}" --pkglibdir --sharedir});
my $cluster = do {
	local $ENV{INSTALLED} = abs_path('old_release');
	local $ENV{KERNEL} = '';
	qx{test/cluster start -c fsync=off -c autovacuum=off -c enable_seqscan=off};
};
die 'the server did not start' if $?;

sub shell
{
	my ($command, @arguments) = @_;
	my ($output, $errors);
	IPC::Run::run([ 'bash', '-ec', "$cluster$command", 'bash', @arguments ], '<', \undef, '>', \$output, '2>', \$errors)
	  or die "$command @arguments: $errors";
	chomp $output;
	return $output;
}
END { local $?; shell('test/cluster stop') if $cluster }

sub sql { return shell('psql -XAtq -v ON_ERROR_STOP=1 "$@"', map { ('-c', $_) } @_) }

my %indexes = (
	l2 => [qw(v float8_l2_ops <->)],
	cosine => [qw(v float8_cosine_ops <=>)],
	ip => [ 'v', 'float8_ip_ops', '<#>' ],
	l1 => [qw(v float8_l1_ops <+>)],
	hamming => [qw(code bitvec_hamming_ops <~>)],
	jaccard => [qw(code bitvec_jaccard_ops <%>)]);

sql(q{
	CREATE EXTENSION knn_borel;
	CREATE FUNCTION point_at(id int) RETURNS float8[] IMMUTABLE
	RETURN ARRAY(SELECT hashint4(id * 6 + j) / 2147483648::float8 FROM generate_series(0, 5) j);
	CREATE TABLE queries AS SELECT -i AS n, point_at(-i) AS v, bitvec_project(point_at(-i), 256) AS code FROM generate_series(1, 10) i;

	CREATE TABLE maps AS SELECT borel_fit(v) AS cells, borel_fit(v, v[1] > 0) AS classes, borel_fit_quantiles(v) AS quantiles
	FROM generate_series(1, 500) id, point_at(id) v;
	CREATE TABLE t (
		id int PRIMARY KEY, v float8[], code bitvec(256), label text, amount float8,
		cell_key float8, class_key float8, quantile_key float8, encoded bytea,
		box_key float8 GENERATED ALWAYS AS (borel_reduce(v, -1, 1)) STORED);
	CREATE PROCEDURE fill(first int, last int) LANGUAGE sql AS $$
		INSERT INTO t SELECT id, v, bitvec_project(v, 256), CASE WHEN v[1] > v[2] THEN 'over' ELSE 'under' END, v[1] + v[3],
			borel_reduce(v, cells), borel_reduce(v, classes), borel_reduce(v, quantiles), borel_encode(v)
		FROM generate_series(first, last) id, point_at(id) v, maps $$;
	CALL fill(1, 3000);
	CREATE INDEX ON t (cell_key);
	CREATE INDEX ON t (class_key)},
	(map { "CREATE INDEX $_ ON t USING kann ($indexes{$_}[0] $indexes{$_}[1])" } sort keys %indexes),
	'CALL fill(3001, 3500); DELETE FROM t WHERE id % 10 = 0', 'VACUUM ANALYZE t', q{
	CREATE VIEW measures AS SELECT id, v[1] AS a, 100 * v[2] AS b, label FROM t WHERE id % 7 = 0;
	CREATE VIEW vectors AS SELECT id, v, code, label, amount FROM t WHERE id % 7 = 0;
	SELECT knn_train('by_vector', 'vectors', 'v', 'label', id => 'id');
	SELECT knn_train('by_code', 'vectors', 'code', 'label', id => 'id');
	SELECT knn_train('by_columns', 'measures', ARRAY['a', 'b'], 'label', id => 'id');
	SELECT knn_train('regression', 'vectors', 'v', 'amount', id => 'id', score => 'rmse')});
is(sql("SELECT extversion FROM pg_extension WHERE extname = 'knn_borel'"), '0.1.0', 'the old build is installed');

# The distances of each query's 10 nearest rows. Adding 0 keeps the planner from using the index.
sub nearest
{
	my ($index, $plus) = @_;
	my ($column, undef, $operator) = @{ $indexes{$index} };
	return "SELECT ARRAY(SELECT (t.$column $operator q.$column) $plus FROM t ORDER BY 1 LIMIT 10) FROM queries q ORDER BY n";
}

my %questions = (
	(map { ("index $_" => 'SET kann.recall = 1; ' . nearest($_, '')) } keys %indexes),
	radius => 'SELECT n, id FROM queries q JOIN t ON knn_within(t.v, q.v, 0.6) ORDER BY 1, 2',
	'live classification' => "SET kann.recall = 1; SELECT knn_classify('t', 'v', 'label', v) FROM queries ORDER BY n",
	'vector model' => "SELECT knn_predict('by_vector', v), knn_proba('by_vector', v) FROM queries ORDER BY n",
	'bitvec model' => "SELECT knn_predict('by_code', code) FROM queries ORDER BY n",
	'model of columns' => "SELECT knn_predict('by_columns', m) FROM measures m WHERE id < 3000 ORDER BY id",
	regression => "SELECT round(knn_regress('regression', v)::numeric, 12) FROM queries ORDER BY n",
	neighbours => "SELECT n, x.* FROM queries, knn_neighbors('by_vector', v) x ORDER BY n, distance",
	confusion => "SELECT * FROM knn_confusion('by_vector') ORDER BY 1, 2",
	maps => 'SELECT md5(maps::text), borel_map_info(cells), borel_map_info(quantiles) FROM maps',
	'Borel neighbours' => "SELECT n, x.* FROM queries, maps, borel_neighbors('t', 'id', 'cell_key', 'v', cells, v, 3) x ORDER BY 1, 2",
	'Borel classification' => "SELECT borel_classify('t', 'class_key', 'label', borel_reduce(v, classes)) FROM queries, maps ORDER BY n");
my %answers = map { $_ => sql($questions{$_}) || die "no answer for $_" } keys %questions;

sub same_answers
{
	my ($when) = @_;
	is(sql($questions{$_}), $answers{$_}, "$when: $_") for sort keys %questions;
}

# The indexes agree with the table, and the stored keys with those computed now.
sub consistent
{
	my ($when) = @_;
	for my $index (sort keys %indexes)
	{
		my $search = nearest($index, '');
		like(sql("EXPLAIN $search"), qr/Index Name: $index$/m, "$when: $index is used");
		my $exact = sql(nearest($index, '+ 0'));
		is(sql("SET kann.recall = 1; $search"), $exact, "$when: $index is exact");
		cmp_ok(sql("SELECT recall FROM kann_recall('$index')"), '>=', 0.95, "$when: recall of $index");
		is(sql("SELECT kann_check('$index', true)"), '', "$when: $index is sound");
	}
	is( sql(q{
		SELECT bool_and((cell_key, class_key, quantile_key, box_key, encoded, code) = (borel_reduce(v, cells),
			borel_reduce(v, classes), borel_reduce(v, quantiles), borel_reduce(v, -1, 1), borel_encode(v), bitvec_project(v, 256)))
		FROM t, maps}),
		't', "$when: keys and codes");
}

shell(
	'cp --remove-destination "$1"/knn_borel.so "$PGHOST/root$3"
	cp --remove-destination "$2"/extension/knn_borel* "$PGHOST/root$4/extension"
	cd "$PGHOST" && pg_ctl -D data -l server.log restart', @today, @folders);
same_answers('new library');
consistent('new library');

# These rows go again, so the answers stay comparable.
sql('CALL fill(10001, 12000)');
consistent('written before the update');
sql('DELETE FROM t WHERE id > 10000', 'VACUUM t');

sql('ALTER EXTENSION knn_borel UPDATE');
isnt(sql("SELECT extversion FROM pg_extension WHERE extname = 'knn_borel'"), '0.1.0', 'updated');
same_answers('updated');

sql('CALL fill(20001, 23000); DELETE FROM t WHERE id % 3 = 0', 'VACUUM ANALYZE t');
consistent('written after the update');
for my $model (qw(by_vector by_code by_columns regression))
{
	is(sql("SELECT rows FROM knn_refresh('$model')"), sql('SELECT count(*) FROM vectors'), "$model is refreshed");
}
is(sql("SELECT knn_predict('by_vector', '{0.9, -0.9, 0, 0, 0, 0}'), knn_predict('by_columns', '{-0.9, 90}')"),
	'over|under', 'and predicts');

done_testing();
