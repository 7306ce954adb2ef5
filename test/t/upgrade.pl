# Every earlier release, once updated, must have the same objects as a fresh install.
# docs/development.md has the convention.
use strict;
use warnings;
use File::Copy;
use JSON::PP;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my ($current, @earlier) = slurp_file('CHANGELOG.md') =~ /^## (\d\S*)/mg;
my $meta = decode_json(slurp_file('META.json'));
like(slurp_file('knn_borel.control'), qr/^default_version = '\Q$current\E'/m, 'control version');
like(slurp_file('debian/changelog'), qr/\Aknn-borel \(\Q$current\E\)/, 'Debian version');
is_deeply([ $meta->{version}, $meta->{provides}{knn_borel}{version} ],
	[ $current, $current ], 'PGXN versions');

my $node = PostgreSQL::Test::Cluster->new('upgrade');
$node->init;
$node->start;
my $scripts = $node->safe_psql('postgres',
	"SELECT setting || '/extension' FROM pg_config WHERE name = 'SHAREDIR'");

# The definitions of the extension's objects, after installing a version and updating it.
sub objects_from
{
	my ($version) = @_;
	$node->safe_psql(
		'postgres', qq{
		DROP DATABASE IF EXISTS trial;
		CREATE DATABASE trial;
		\\connect trial
		CREATE EXTENSION knn_borel VERSION '$version';
		ALTER EXTENSION knn_borel UPDATE;
	});

	# Only in this mode does pg_dump write out an extension's members. It adds their OIDs.
	my ($dump, $errors) = run_command(
		[ 'pg_dump', '--binary-upgrade', '--schema-only', $node->connstr('trial') ]);
	die $errors if $errors;
	$dump =~ s/^(--|\\|SELECT pg_catalog\.binary_upgrade|UPDATE pg_catalog|SET |WHERE oid = ).*\n//mg;
	return [ sort split /\n{2,}/, $dump ];
}

my $fresh = objects_from($current);

for my $version (@earlier)
{
	copy("test/releases/knn_borel--$version.sql", $scripts) or die "release $version: $!";
	is_deeply(objects_from($version), $fresh, "updating from $version");
}

# A made-up release, in which one function has another label, shows that the comparison has teeth.
my $function = 'FUNCTION @extschema@.bitvec_to_hex(@extschema@.bitvec)';
append_to_file("$scripts/knn_borel--trial.sql",
	slurp_file("$scripts/knn_borel--$current.sql") . "ALTER $function STABLE;\n");
my $update = "$scripts/knn_borel--trial--$current.sql";

append_to_file($update, '');
isnt("@{objects_from('trial')}", "@$fresh", 'an incomplete update script is noticed');

append_to_file($update, "ALTER $function IMMUTABLE;\n");
is_deeply(objects_from('trial'), $fresh, 'a complete one passes');

done_testing();
