# bitvec through COPY and pg_dump, and its binary input under seeded mutations.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('io');
$node->init;
$node->start;
my $folder = $node->basedir;

srand(1);
my @values = map { join '', map { int rand 2 } 1 .. $_ } 1, 7, 8, 9, 63, 64, 65, 65536;
$node->safe_psql('postgres',
	'CREATE EXTENSION knn_borel; CREATE TABLE codes (code bitvec); INSERT INTO codes VALUES '
	  . join(', ', map { "('$_')" } @values));

sub unchanged
{
	my ($database, $table, $name) = @_;
	ok($node->safe_psql($database, "SELECT code FROM $table ORDER BY length(code)") eq
		  join("\n", @values), $name);
	return;
}

for my $format (qw(text csv binary))
{
	$node->safe_psql(
		'postgres', qq{
		COPY codes TO '$folder/codes.$format' (FORMAT $format);
		CREATE TABLE from_$format (LIKE codes);
		COPY from_$format FROM '$folder/codes.$format' (FORMAT $format)});
	unchanged('postgres', "from_$format", "$format COPY");
}

$node->command_ok([ 'pg_dump', '-Fc', '-f', "$folder/dump", 'postgres' ], 'dump');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '-e', '-d', 'restored', "$folder/dump" ], 'restore');
unchanged('restored', 'codes', 'dump and restore');

sub write_copy_file
{
	my ($name, $field) = @_;
	append_to_file("$folder/$name", pack('a11 N N n N/a n', "PGCOPY\n\xff\r\n", 0, 0, 1, $field, 0xffff));
	return;
}

# What a field should give: its bits, or the SQLSTATE of its fault.
sub outcome
{
	my ($field) = @_;
	return '08P01' if length $field < 4;
	my ($bits, $data) = unpack 'l> a*', $field;
	return '22023' if $bits < 1;
	return '54000' if $bits > 65536;
	my $spare = 8 * length($data) - $bits;
	return $spare < 0 ? '08P01' : $spare > 7 ? '22P03' : unpack "B$bits", $data;
}

my @counts = (0, -1, -7, 65536, 65537, 2**31 - 1, 2**31 - 7, -2**31);
my @mutations = (
	sub { substr($_, rand length, 1) ^= chr(1 << rand 8) },
	sub { substr($_, -1) = "\xff" },
	sub { substr($_, 0, 4) = pack 'l>', $counts[ rand @counts ] },
	sub { substr($_, 0, 4) = pack 'l>', 8 * (length() - 4) + 8 - int rand 24 },
	sub { $_ = substr $_, 0, 1 + rand length },
	sub { $_ .= chr rand 256 });
my @wanted;
for my $case (1 .. 2000)
{
	local $_ = pack 'N B*', map { (length, $_) } $values[ rand @values ];
	for my $round (0 .. rand 2) { $mutations[ rand @mutations ]->() }
	write_copy_file("mutant$case", $_);
	push @wanted, outcome($_);
}

# Comparing with the value's own text shows that stray spare bits were cleared.
my $got = $node->safe_psql(
	'postgres', q{
	CREATE TEMP TABLE target (code bitvec);
	CREATE FUNCTION pg_temp.load(file text, OUT result text) LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE format('COPY target FROM %L (FORMAT binary)', file);
		DELETE FROM target RETURNING CASE WHEN code = code::text::bitvec THEN code END INTO result;
	EXCEPTION WHEN OTHERS THEN
		result := SQLSTATE;
	END $$;}
	  . "SELECT pg_temp.load('$folder/mutant' || i) FROM generate_series(1, 2000) i");
my @got = split /\n/, $got;
is_deeply([ grep { $got[$_] ne $wanted[$_] } 0 .. $#wanted ], [], 'each mutant has its outcome');
for my $kind (qw(08P01 22023 54000 22P03 [01]+))
{
	cmp_ok(scalar(grep { /^$kind$/ } @wanted), '>', 50, "the mutants include $kind");
}

write_copy_file('five_bits', pack 'N B*', 5, '10101');
my (undef, undef, $error) = $node->psql('postgres',
	"CREATE TABLE sized (code bitvec(6)); COPY sized FROM '$folder/five_bits' (FORMAT binary)");
like($error, qr/5 bits does not fit type bitvec\(6\)/, 'binary input checks the declared length');

done_testing();
