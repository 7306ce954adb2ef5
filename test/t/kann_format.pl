# Indexes stored in each format must keep their meaning: their layouts, rotation, sketches and
# hash. If this fails, undo the change, or raise KANN_FORMAT. Each run leaves new samples in its
# log folder; those of a released format are never replaced.
use strict;
use warnings;
use Config;
use IO::Compress::Gzip 'gzip';
use IO::Uncompress::Gunzip 'gunzip';
use Kann;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'the samples are little-endian' if $Config{byteorder} !~ /^1/;

# The samples have no checksums. Their rows repeat so that they compress.
# Each is [type, definition, rows, vector, the first format that has it].
my $node = kann_node('format', "ignore_checksum_failure = on\nclient_min_messages = error");
my %samples = (
	l2 => [ 'float8[]', '(v)', 2100, 'live.point(n, 5)' ],
	l1_grid => [ 'float8[]', '(v float8_l1_ops)', 100, 'ARRAY[n, n % 3, n * n % 7, 200]' ],
	cosine => [ 'float8[]', '(v float8_cosine_ops) WITH (seed = 3)', 1200, 'live.point(n, 200)' ],
	wide => [ 'float8[]', '(v)', 30, 'live.point(n, 545)' ],
	inner => [ 'float8[]', '(v float8_ip_ops)', 100, 'live.point(n, 64)' ],
	hamming => [ 'bitvec', '(v)', 2100, 'live.code(n, 64)' ],
	substrings => [ 'bitvec', '(v) WITH (radius = 2, seed = 5)', 300, 'live.code(n, 100)', 2 ],
	weights => [ 'bitvec', '(v bitvec_jaccard_ops)', 1100, 'live.code(n, 256) & live.code(n % 5, 256)', 2 ],
	jaccard => [ 'bitvec', '(v bitvec_jaccard_ops)', 100, 'live.code(n, 1000)' ],
	ladder => [ 'bitvec', '(v)', 700, 'live.code(n % 2, 2048) # (live.code(n, 60)::varbit::bit(2048))::bitvec' ],
	options => [ 'bitvec', '(v bitvec_jaccard_ops) WITH (sketch_bits = 96, repeats = 2, seed = -1)',
		100, 'live.code(n, 300)' ]);

sub insert
{
	my ($name, $sign) = @_;
	my (undef, undef, $rows, $vector) = @{ $samples{$name} };
	return "INSERT INTO t_$name SELECT $sign i, CASE WHEN n > 0 THEN $vector END
		FROM generate_series(1, $rows * 1.1) i, mod(i::int, 23) n;";
}

# Pages of unlogged tables hold no WAL position, so any server accepts them.
my %file;
for my $name (sort keys %samples)
{
	my ($type, $definition) = @{ $samples{$name} };
	sql($node, "CREATE UNLOGGED TABLE t_$name (id int, v $type);
		CREATE INDEX i_$name ON t_$name USING kann $definition;" . insert($name, '+'));
	$file{$name} = relation_file($node, "i_$name");
}
$node->stop;
my $new_meta = slurp_file($file{l2});
for my $name (sort keys %samples)
{
	gzip($file{$name}, "$PostgreSQL::Test::Utils::log_path/$name.gz", Minimal => 1, -Level => 9);
}

my @formats = map { s{.*/}{}r } glob 'test/formats/*';
for my $format (@formats)
{
	my @names = grep { ($samples{$_}[4] // 1) <= $format } sort keys %samples;
	for my $name (@names)
	{
		gunzip("test/formats/$format/$name.gz", $file{$name}) or die "no sample $name of format $format";
	}
	$node->backup_fs_cold($format);
	my $copy = PostgreSQL::Test::Cluster->new("format_$format");
	$copy->init_from_backup($node, $format);
	$copy->start;
	isnt(sql($copy, "SELECT sketch_ranges FROM kann_info('i_ladder')"), '{}', 'the samples have parity sketches');
	for my $name (@names)
	{
		my (undef, $out, $errors) = $copy->psql('postgres',
			"SELECT format_version, live.sound('i_$name') FROM kann_info('i_$name');" . insert($name, '-')
			  . "DELETE FROM t_$name WHERE id % 3 = 0; VACUUM t_$name; SELECT live.sound('i_$name')");
		is("$out$errors", "$format|t
t", "$name, format $format: it can be read and changed");
	}
	is(sql($copy, "SELECT min(depth) FROM unnest('{i_l2,i_cosine,i_hamming,i_ladder}'::regclass[]) i, kann_info(i)"),
		2, 'the samples have inner cells');
	$copy->stop;
}
is($formats[-1], unpack('x' . PAYLOAD . ' L', $new_meta), 'there are samples of the present format');

done_testing();
