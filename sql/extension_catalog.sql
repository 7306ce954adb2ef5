-- Rules for every object of the extension. Each query lists the offenders.
CREATE TEMP VIEW members AS
SELECT classid, objid, pg_describe_object(classid, objid, 0) AS object
FROM pg_depend
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'knn_borel');

CREATE TEMP VIEW functions AS
SELECT object, p.* FROM members JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid;

SELECT count(*) > 50 AS found FROM functions;

-- It has a comment. The server makes array types, row types and operator families by itself.
SELECT object FROM members m
WHERE NOT EXISTS (SELECT FROM pg_description WHERE classoid = classid AND objoid = objid)
  AND classid <> 'pg_opfamily'::regclass
  AND NOT EXISTS (SELECT FROM pg_depend d
                  WHERE (d.classid, d.objid, d.deptype) = (m.classid, m.objid, 'i'))
ORDER BY 1;

-- Nothing runs with the rights of the superuser who owns a trusted extension's functions.
SELECT object FROM functions WHERE prosecdef ORDER BY 1;

-- What depends only on its arguments may run in parallel workers.
SELECT object FROM functions WHERE provolatile = 'i' AND proparallel <> 's' ORDER BY 1;

-- What is given a table or an index does not depend only on its arguments.
SELECT object FROM functions WHERE provolatile = 'i' AND 'regclass'::regtype = ANY (proargtypes) ORDER BY 1;

-- Operator classes pass their access method's own check.
SELECT object FROM members WHERE CASE WHEN classid = 'pg_opclass'::regclass THEN NOT amvalidate(objid) END
ORDER BY 1;

DROP VIEW functions, members;
