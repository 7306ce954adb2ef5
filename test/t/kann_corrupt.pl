# Damaged pages: no crash, no endless loop, and no error that fails to name the index. Damage to a
# row's codes can change an answer unnoticed, as in any index; then kann_check must report it.
use strict;
use warnings;
use Kann;
use PostgreSQL::Test::Utils;
use Test::More;

my $random_cases = $ENV{KANN_DAMAGES} // 12;
srand($ENV{KANN_SEED} // 1);

# Checksums would catch all of this before the index saw it.
my $node = kann_node('corrupt', "ignore_checksum_failure = on\nclient_min_messages = error");

my %kinds = (
	reals => { type => 'float8[]', vector => 'live.point(i, 4)', rows => 6000 },
	codes => { type => 'bitvec', vector => 'live.code(i, 512)', rows => 2000, with => 'WITH (sketch_bits = 64)' },
	hashes => { type => 'bitvec', vector => 'live.code(i, 64)', rows => 2000, with => 'WITH (radius = 1)' });

sub create
{
	my ($name, $kind) = @_;
	return "CREATE TABLE $name (id int, v $kind->{type});
		CREATE INDEX ${name}_i ON $name USING kann (v) " . ($kind->{with} // '') . ";\n";
}

# A case is [name, what kann_check must say, patch...], and a patch is [page, offset, bytes].
sub planned_cases
{
	my (@pages) = @_;
	my %first;
	$first{ $_->{kind} } //= $_ for @pages;
	my ($meta, $radix, $bucket) = @first{ META, RADIX, BUCKET };
	my ($leaf) = grep { $_->{kind} == HEAD && $_->{level} == 0 && $_->{right} } @pages;
	my ($root) = grep { $_->{kind} == HEAD && $_->{level} == 1 } @pages;
	my ($null_list) = grep { $_->{kind} == HEAD && $_->{level} == 7 } @pages;
	my ($records, $pointers) = map { $pages[ $_->{first_page} ] } $leaf, $root;
	my %named = (meta => $meta, radix => $radix, bucket => $bucket, leaf => $leaf, root => $root,
		null_list => $null_list, records => $records, pointers => $pointers);
	my $loop = sub { [ $_[0], PAYLOAD + 8, pack 'LL', $_[0]{block}, $_[0]{id} ] };

	return (
		(map { [ "zeroed $_ page", qr/corrupt/, [ $named{$_}, 0, "\0" x PAGE ] ] } sort keys %named),
		[ 'unknown version', qr/unknown format version 99/, [ $meta, PAYLOAD, pack 'L', 99 ] ],
		[ 'depth', qr/depth/, [ $meta, PAYLOAD + 4, pack 'L', 5 ] ],
		[ 'code width', qr/parameters/, [ $meta, PAYLOAD + 10, pack 'S', 1 ] ],
		[ 'length', qr/parameters/, [ $meta, PAYLOAD + 12, pack 'l', 1e9 ] ],
		[ 'seed', qr/match/, [ $meta, PAYLOAD + 24, pack 'Q', 7 ] ],
		[ 'cell count', qr/miscounted/, [ $meta, PAYLOAD + 96, pack 'L', 4e9 ] ],
		[ 'row count', qr/impossible/, [ $leaf, PAYLOAD + 16, pack 'S', 60000 ] ],
		[ 'leaf loop', qr/loop/, $loop->($leaf) ],
		[ 'root loop', qr/loop|parent/, $loop->($root) ],
		[ 'null list loop', qr/loop/, $loop->($null_list) ],
		[ 'list cut short', qr/miscounted/, [ $leaf, PAYLOAD + 8, pack 'LL', 0, 0 ] ],
		[ 'page past the end', qr/past its end/, [ $leaf, PAYLOAD + 48, pack 'L', 1e6 ] ],
		[ 'page listed twice', qr/corrupt/, [ $leaf, PAYLOAD + 52, pack 'L', $records->{block} ] ],
		[ "another cell's page", qr/belong/, [ $leaf, PAYLOAD + 48, pack 'L', $pointers->{block} ] ],
		[ 'stale pointer', qr/no parent/, [ $pointers, PAYLOAD + 4, pack 'L', 2 ] ],
		[ 'row past the table', qr/table's end/, [ $records, PAYLOAD, pack 'L', 1e6 ] ],
		[ 'row past its page', qr/nowhere/, [ $records, PAYLOAD + 4, pack 'L', 60000 ] ],
		[ 'radix loop', qr/look-up/, [ $radix, PAYLOAD, pack 'L*', (1) x 1024 ] ],
		[ 'hash', qr/hash/, [ $bucket, PAYLOAD + 8, pack 'S', 0 ] ],
		[ 'bucket prefix', qr/look-up/, [ $bucket, PAYLOAD, pack 'L', 1 ] ]);
}

sub node_cases
{
	my ($root, $leaf, $second) = grep { $_->{kind} == NODE } @_;
	my $entries = PAYLOAD + 104;

	return (
		[ 'zeroed root', qr/corrupt/, [ $root, 0, "\0" x PAGE ] ],
		[ 'node count', qr/wrong page/, [ $leaf, PAYLOAD + 2, pack 'S', 60000 ] ],
		[ 'root as its child', qr/wrong page/, [ $root, $entries + 16, pack 'L', $root->{block} ] ],
		[ 'node loop', qr/substring/, [ $leaf, PAYLOAD + 8, pack 'L', $leaf->{block} ], [ $leaf, PAYLOAD + 16, "\0" x 16 ] ],
		[ 'keys lost', qr/lacks a row/, [ $second, PAYLOAD + 2, pack 'SL', 0, 0 ] ],
		[ 'key', qr/substring/, [ $leaf, $entries + 1, "\xff" ] ]);
}

# Structure lies at the start of a page, so most of the damage goes there.
sub random_case
{
	my (@pages) = @_;
	my @nodes = grep { $_->{kind} == NODE } @pages;
	my $kind = @nodes ? NODE : (META, HEAD, HEAD, DATA, DATA, RADIX, BUCKET)[ rand 7 ];
	my @some = grep { $_->{kind} == $kind } @pages;
	my $page = $some[ rand @some ];
	my @patches = map {
		[   $page, 24 + int rand(rand() < 0.6 ? 200 : $page->{lower} - 32),
			pack 'C*', map { (0, 255, rand 256, rand 256)[ rand 4 ] } 0 .. rand 8 ]
	} 0 .. rand 4;
	return [ "page $page->{block} of kind $kind at " . join(' ', map { $_->[1] } @patches), undef, @patches ];
}

# Each case gets a table and an index whose files are copies of an intact pair's.
my (@cases, $setup);
for my $name (sort keys %kinds)
{
	my $kind = $kinds{$name};
	sql($node, create($name, $kind) . "INSERT INTO $name SELECT i, CASE WHEN i % 99 > 0 THEN $kind->{vector} END
		FROM generate_series(1, $kind->{rows}) i; VACUUM FREEZE $name; CHECKPOINT");
	my @files = map { relation_file($node, $_) } $name, "${name}_i";
	my @pages = read_pages($files[1]);
	$kind->{files} = [ map { slurp_file($_) } @files ];
	for ([ 'intact', qr/^$/ ], ($name eq 'reals' ? planned_cases(@pages) : $name eq 'hashes' ? node_cases(@pages) : ()),
		map { random_case(@pages) } 1 .. $random_cases)
	{
		my ($title, $verdict, @patches) = @$_;
		push @cases, { table => 't' . @cases, title => "$name, $title", kind => $kind, verdict => $verdict, patches => \@patches };
		$setup .= create($cases[-1]{table}, $kind);
	}
}
my @paths = split /\n/, sql($node, $setup . join '', map {
	"SELECT pg_relation_filepath('$_->{table}'); SELECT pg_relation_filepath('$_->{table}_i');" } @cases);
$node->stop;
for my $case (@cases)
{
	my ($table, $index) = map { $node->data_dir . "/$_" } splice @paths, 0, 2;
	write_file($table, $case->{kind}{files}[0]);
	write_file($index, $case->{kind}{files}[1]);
	patch_file($index, $_->[0]{block} * PAGE + $_->[1], $_->[2]) for @{ $case->{patches} };
}
$node->start;

for my $case (@cases)
{
	my ($t, $kind) = @$case{qw(table kind)};
	my (undef, $out, $errors) = $node->psql('postgres', qq{
		\\set VERBOSITY terse
		SELECT kann_check('${t}_i', true);
		\\warn checked
		SELECT live.agrees('${t}_i'), live.strays('${t}_i', 200);
		SELECT rows FROM kann_info('${t}_i');
		INSERT INTO $t SELECT -i, $kind->{vector} FROM generate_series(1, $kind->{rows} / 6) i;
		INSERT INTO $t VALUES (0, NULL);
		VACUUM $t;
		DELETE FROM $t WHERE id % 40 <> 0;
		VACUUM $t;
		REINDEX TABLE $t;
		SELECT 'repaired', live.sound('${t}_i');
		DROP TABLE $t}, on_error_stop => 0, timeout => 120);
	my ($verdict, $rest) = split /^checked$/m, $errors, 2;
	my @unexplained = grep { /\S/ && !/ERROR: .*index "${t}_i" / && !($verdict && / gave .*, not /) } split /\n/, "$verdict$rest";
	push @unexplained, "kann_check said: $verdict" if $case->{verdict} && $verdict !~ $case->{verdict};
	push @unexplained, 'REINDEX did not repair it' if $out !~ /repaired\|t/;
	is(join("\n", @unexplained), '', $case->{title});
}

done_testing();
