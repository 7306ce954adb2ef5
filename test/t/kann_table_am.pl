# On a table that is not a heap, the index takes none of its shortcuts through heap pages.
use strict;
use warnings;
use Kann;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = kann_node('table_am', '');
my $library = $node->basedir . '/other_heap.so';
chomp(my ($cc, $bindir, $headers) = qx{"$ENV{PG_CONFIG}" --cc --bindir --includedir-server});
local $ENV{PATH} = "$ENV{PATH}:$bindir";
system_or_bail(split(' ', $cc), qw(-shared -fPIC -D_GNU_SOURCE), "-I$headers", 'test/t/other_heap.c', '-o', $library);

sql($node, qq{
	CREATE FUNCTION other_heap_handler(internal) RETURNS table_am_handler LANGUAGE c AS '$library';
	CREATE ACCESS METHOD other_heap TYPE TABLE HANDLER other_heap_handler;
	CREATE TABLE t USING other_heap AS
	SELECT i AS id, i % 100 AS tag, live.point(i, 40) AS v FROM generate_series(1, 2500) i;
	CREATE INDEX i ON t USING kann (v);
	CREATE INDEX ON t (tag)});
is(sql($node, "SELECT live.sound('i')"), 't', 'a build');

is( sql($node, q{
		INSERT INTO t SELECT i, i % 100, live.point(i, 40) FROM generate_series(2501, 6000) i;
		UPDATE t SET id = -id WHERE id % 5 = 0;
		DELETE FROM t WHERE id % 3 = 0;
		SELECT live.sound('i')}),
	't', 'splits and dead rows');
is(sql($node, "VACUUM ANALYZE t; SELECT live.sound('i'), live.strays('i', 20)"), 't|0', 'VACUUM');

# A heap would give the rows that pass these as a set of TIDs: by a table scan, and by the B-tree.
for my $filter ('id % 200 = 1', 'tag < 3')
{
	my $ids = "SELECT ARRAY(SELECT id FROM t WHERE $filter ORDER BY v <-> live.point(0, 40) LIMIT 10)";
	is(sql($node, "SET kann.recall = 1; SELECT live.by_index('i', '$ids')"),
		sql($node, "SELECT live.by_table('$ids')"), "the filter $filter");
}

is( sql($node, q{
		SET kann.recall = 1;
		CREATE TABLE q AS SELECT * FROM t WHERE id BETWEEN 1 AND 300;
		SELECT count(*), count(*) FILTER (WHERE query_id = id AND distance = 0)
		FROM knn_join('t', 'id', 'v', 'q', 'id', 'v', 1)}),
	'160|160', 'a join');

done_testing();
