# Runs the ```sql blocks of each page of the manual, top to bottom, in an empty database, and
# checks that the SQL reference is complete.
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
	my @missing = grep { /^(knn_borel_)?vector$/ && !$available{vector} }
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

# A function that serves a type, an operator, a cast or an aggregate is not one that users call.
$node->safe_psql('postgres', 'CREATE EXTENSION knn_borel');
my @names = split /\n/, $node->safe_psql(
	'postgres', q{
	LOAD 'knn_borel';
	SELECT proname::text FROM pg_proc p WHERE pronamespace = 'public'::regnamespace AND NOT EXISTS
	    (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = p.oid)
	UNION SELECT typname FROM pg_type WHERE typnamespace = 'public'::regnamespace AND typelem = 0
	UNION SELECT oprname FROM pg_operator WHERE oprnamespace = 'public'::regnamespace
	UNION SELECT opcname FROM pg_opclass WHERE opcnamespace = 'public'::regnamespace
	UNION SELECT name FROM pg_settings WHERE name LIKE 'kann.%'
});
my $reference = slurp_file('docs/reference.md') =~ s/\\\|/|/gr;
cmp_ok(scalar @names, '>', 50, 'the catalog gives names');
is(join(' ', grep { index($reference, "`$_`") < 0 } @names), '', 'the reference has them all');

done_testing();
