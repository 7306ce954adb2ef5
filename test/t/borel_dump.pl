# Stored keys and maps through dump and restore, with the extension in a schema of its own.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('borel');
$node->init;
$node->append_conf('postgresql.conf', 'log_statement = none');
$node->start;
my $folder = $node->basedir;

$node->safe_psql(
	'postgres', q{
	CREATE SCHEMA "Odd schema";
	CREATE EXTENSION knn_borel SCHEMA "Odd schema";
	SET search_path = public, "Odd schema";
	CREATE TABLE items (id int, label int, v float8[]);
	INSERT INTO items
	SELECT id, id % 3, ARRAY[random() + id % 3, random(), random()] FROM generate_series(1, 3000) id;
	CREATE TABLE maps AS SELECT borel_fit(v, label) AS map, borel_fit_quantiles(v) AS ranks FROM items;
	SELECT map, ranks FROM maps \gset
	SELECT format('CREATE FUNCTION item_map() RETURNS borel_map IMMUTABLE LANGUAGE plpgsql AS %L',
		format('BEGIN RETURN %L::"Odd schema".borel_map; END', map)) FROM maps \gexec
	ALTER TABLE items
		ADD plain float8 GENERATED ALWAYS AS (borel_reduce(v, '{0,0,0}', '{3,1,1}')) STORED,
		ADD fitted float8 GENERATED ALWAYS AS (borel_reduce(v, :'map'::borel_map)) STORED,
		ADD ranked float8 GENERATED ALWAYS AS (borel_reduce(v, :'ranks'::borel_map)) STORED;
	CREATE INDEX ON items (fitted);
	CREATE INDEX by_squeeze ON items (borel_reduce(v));
	CREATE INDEX by_function ON items (borel_reduce(v, item_map()));
	CREATE UNIQUE INDEX ON items (borel_encode(v));
});

# With an empty search_path.
sub answers
{
	return $node->safe_psql(
		shift, q{
		SET search_path = '';
		SELECT * FROM public.items ORDER BY "Odd schema".borel_reduce(v), id;
		SELECT "Odd schema".borel_classify('public.items', 'fitted', 'label', n / 20.0)
		FROM generate_series(0, 19) n;
		SELECT n.* FROM public.maps, "Odd schema".borel_neighbors('public.items', 'id', 'fitted', 'v',
			map, '{1,0.5,0.5}', metric => 'map') n;
		SELECT "Odd schema".borel_reduce('{1,2}'), md5(map::text) FROM public.maps});
}

my $before = answers('postgres');
is(scalar(split /\n/, $before), 3000 + 20 + 10 + 1, 'every query answers');
$node->command_ok([ 'pg_dump', '-Fc', '-f', "$folder/dump", 'postgres' ], 'dump');
$node->safe_psql('postgres', 'CREATE DATABASE restored');

# The restore computes the generated columns afresh, as another CPU would.
$node->safe_psql('postgres', 'ALTER DATABASE restored SET kann.kernel = plain');
$node->command_ok([ 'pg_restore', '-e', '-d', 'restored', "$folder/dump" ], 'restore');
ok(answers('restored') eq $before, 'the same keys, votes and neighbours');

my %expressions = (by_squeeze => 'borel_reduce(v)', by_function => 'borel_reduce(v, item_map())');
for my $index (sort keys %expressions)
{
	like(
		$node->safe_psql(
			'restored', qq{
			SET search_path = public, "Odd schema";
			EXPLAIN SELECT id FROM items ORDER BY $expressions{$index} LIMIT 1}),
		qr/Index Scan using $index/,
		"$index is used");
}

is( $node->safe_psql(
		'postgres', qq{
		COPY maps TO '$folder/maps' (FORMAT binary);
		CREATE TABLE copied (LIKE maps);
		COPY copied FROM '$folder/maps' (FORMAT binary);
		SELECT copied::text = maps::text FROM copied, maps}),
	't',
	'binary COPY');

sub crc32c
{
	my $crc = 0xffffffff;
	for my $byte (unpack 'C*', shift)
	{
		$crc ^= $byte;
		$crc = $crc >> 1 ^ ($crc & 1 ? 0x82f63b78 : 0) for 1 .. 8;
	}
	return pack 'V', $crc ^ 0xffffffff;
}

# What binary COPY says to one map.
sub received
{
	my ($value) = @_;
	open my $file, '>:raw', "$folder/one" or die $!;
	print $file "PGCOPY\n\377\r\n\0", pack('NNnN/a*n', 0, 0, 1, $value, 0xffff);
	close $file;
	return ($node->psql('postgres', "COPY copied (map) FROM '$folder/one' (FORMAT binary)"))[2];
}

# A map of quantiles for one coordinate, written out by hand.
sub quantiles
{
	my ($format, $dims, @knots) = @_;
	my $map = pack 'vCCVVvvVd<*', $format, 1, 0, $dims, scalar @knots, 0, 0, 0, 0, @knots;
	return $map . crc32c($map);
}

is(received(quantiles(1, 1, 0, 10)), '', 'a sound map is read');
like(received(quantiles(1, 1, 0, 10) ^ "\0" x 30 . "\1"), qr/checksum/, 'a flipped bit');
like(received(quantiles(2, 1, 0, 10)), qr/format version/, 'a later format');
like(received(quantiles(1, 2, 0, 10)), qr/length does not match/, 'too few numbers');
like(received(quantiles(1, 1 << 31, 0, 10)), qr/header field/, 'a negative length');
like(received(quantiles(1, 1, 10, 0)), qr/out of order/, 'knots out of order');
like(received(quantiles(1, 1, 0, 9**9**9)), qr/out of range/, 'an infinite knot');
like(received(crc32c('')), qr/cut short/, 'nothing but a checksum');

done_testing();
