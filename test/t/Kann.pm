# What the tests of a changing kann index share. The SQL part is test/live.sql.
package Kann;
use strict;
use warnings;
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;

our @EXPORT = qw(kann_node sql start_clients finish_clients stop_clients relation_file
  read_pages write_file patch_file PAGE PAYLOAD META HEAD DATA RADIX BUCKET FREE NODE);

# From src/storage/page.h.
use constant { PAGE => 8192, PAYLOAD => 64 };
use constant { META => 1, HEAD => 2, DATA => 3, RADIX => 4, BUCKET => 5, FREE => 6, NODE => 7 };

sub sql
{
	my ($node, $text) = @_;
	return $node->safe_psql('postgres', $text);
}

sub kann_node
{
	my ($name, $settings, @init) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	$node->init(@init);
	$node->append_conf('postgresql.conf',
		"autovacuum = off\nlog_statement = none\nshared_buffers = 32MB\n$settings");
	$node->start;
	sql($node, 'CREATE EXTENSION knn_borel;' . slurp_file('test/live.sql'));
	return $node;
}

my $scripts = 0;

# Starts pgbench on a list of [weight, script]. With no transaction count it runs until stopped.
sub start_clients
{
	my ($node, $count, $transactions, @mix) = @_;
	my @command = ('pgbench', '-n', '-c', $count, $transactions ? "-t$transactions" : '-T600');
	for (@mix)
	{
		my $file = $node->basedir . '/script' . $scripts++;
		append_to_file($file, $_->[1]);
		push @command, '-f', "$file\@$_->[0]";
	}
	my $clients = { errors => '' };
	$clients->{run} = IPC::Run::start([ @command, $node->connstr('postgres') ],
		'<', \undef, '>', \$clients->{report}, '2>', \$clients->{errors});
	return $clients;
}

# These two return the clients' errors. pgbench only counts those of deadlocks.
sub finish_clients
{
	my ($clients) = @_;
	$clients->{run}->finish;
	return join '', $clients->{errors}, $clients->{report} =~ /^(number of failed transactions: [1-9].*)/m;
}

sub stop_clients
{
	my ($clients) = @_;
	$clients->{run}->kill_kill;
	return $clients->{errors};
}

sub relation_file
{
	my ($node, $name) = @_;
	return $node->data_dir . '/' . sql($node, "SELECT pg_relation_filepath('$name')");
}

# Each page's header. Follow a checkpoint.
sub read_pages
{
	my ($file) = @_;
	my $block = 0;
	return map {
		my %page = (block => $block++);
		@page{qw(lower kind owner stamp id right level first_page)} =
		  unpack 'x12 S x12 S L Q x24 L x4 L x8 S x26 L', $_;
		\%page;
	} unpack '(a' . PAGE . ')*', slurp_file($file);
}

sub write_file
{
	my ($file, $bytes) = @_;
	open my $out, '>:raw', $file or die "$file: $!";
	print $out $bytes;
	close $out or die "$file: $!";
}

sub patch_file
{
	my ($file, $offset, $bytes) = @_;
	open my $out, '+<:raw', $file or die "$file: $!";
	seek $out, $offset, 0;
	print $out $bytes;
	close $out or die "$file: $!";
}

1;
