# Runs the programs of docs/examples. Each asks for a row at a distance known by construction.
# Packages: python3-asyncpg python3-numpy python3-psycopg python3-psycopg2 python3-sqlalchemy
# Packages: default-jdk-headless libpostgresql-jdbc-java
use strict;
use warnings;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('clients');
$node->init;

# JDBC needs TCP, which every local user can reach, so it gets a role of its own with a password.
$node->append_conf(
	'postgresql.conf', q{
	listen_addresses = '127.0.0.1'
	shared_preload_libraries = auto_explain
	auto_explain.log_min_duration = 0
	log_statement = none
	enable_seqscan = off
});
unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf('pg_hba.conf', "local all all trust\nhost all app 127.0.0.1/32 scram-sha-256");
$node->start;

my $password = $node->safe_psql('postgres', 'SELECT gen_random_uuid()');
$node->safe_psql('postgres', "CREATE ROLE app LOGIN PASSWORD '$password'; CREATE DATABASE app OWNER app");
local @ENV{qw(PGHOST PGPORT PGUSER PGDATABASE)} = ($node->host, $node->port, 'app', 'app');
$node->safe_psql('app', 'CREATE EXTENSION knn_borel');

command_like([qw(/usr/bin/python3 docs/examples/psycopg_numpy.py)],
	qr/\A\[\(7, (1\.0|0\.99999999)\d*\), .*\n\[\(7, 0\.0\), /, 'psycopg');
is($node->safe_psql('app', 'SELECT count(*) FROM items WHERE code = bitvec_quantize(embedding)'),
	2000, 'NumPy packs bits in the order of bitvec');

command_like([qw(/usr/bin/python3 docs/examples/asyncpg_hashes.py)], qr/\A(\(7, 3\.0\)\n){3}\z/, 'asyncpg');
command_like([qw(/usr/bin/python3 test/t/client_recipes.py)], qr/\A(ok\n){7}\z/, 'the recipes for parameters');

command_like([qw(/usr/bin/python3 docs/examples/sqlalchemy_search.py)], qr/\A\[\(7,\), /, 'SQLAlchemy');

command_like(
	[
		qw(java -cp /usr/share/java/postgresql.jar docs/examples/Search.java),
		'jdbc:postgresql://127.0.0.1:' . $node->port . "/app?user=app&password=$password"
	],
	qr/\A7 at 2\.0; .*\n7 at 3\.0; /,
	'JDBC');

ok($node->log_contains(qr/(using|Index|Name):? $_\b/), "a query used $_")
  for qw(items_embedding_idx items_code_idx images_code_idx documents_kann photos_place_idx photos_hash_idx);

done_testing();
