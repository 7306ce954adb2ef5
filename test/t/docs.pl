# Runs the ```sql blocks of each page of the manual, top to bottom, in an empty database.
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('docs');
$node->init;
$node->append_conf('postgresql.conf', 'log_statement = none');
$node->start;

my %available = map { $_ => 1 }
  split /\n/, $node->safe_psql('postgres', 'SELECT name FROM pg_available_extensions');

for my $page (grep { -f && slurp_file($_) =~ /^ *```sql *$/m } 'README.md', glob 'docs/*.md')
{
	my $script = qx{test/sql-blocks $page};
	my @missing = grep { $_ eq 'vector' && !$available{$_} }
	  $script =~ /CREATE EXTENSION (?:IF NOT EXISTS )?(\w+)/gi;
  SKIP:
	{
		skip "$page needs pgvector", 1 if @missing;

		$node->safe_psql('postgres', 'CREATE DATABASE page');
		my ($status, undef, $errors) = $node->psql('page', $script);
		is($status, 0, $page) or diag $errors =~ s/psql:<stdin>/$page/gr;

		$node->safe_psql(
			'postgres', q{
			DROP DATABASE page WITH (FORCE);
			SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE oid >= 16384 \gexec
		});
	}
}

done_testing();
