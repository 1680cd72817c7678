/**
 * An SQL expression: whether a sequence may fill the column. Both arguments are SQL literals.
 *
 * It looks at the column, at the same column of its table's parents and children, and at every column that a view
 * reads, since the catalogue does not say which of those is which. A function of the user's own in a default
 * counts as a sequence, since it may call one.
 */
export function filledFromSequence(table: string, column: string): string {
  return `EXISTS (
    WITH RECURSIVE reached (relation, name) AS (
      SELECT ${table}::regclass::oid, ${column}::name
      UNION
      SELECT linked.* FROM reached, LATERAL (
        SELECT attrelid, attname FROM pg_rewrite AS rule
          JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = rule.oid AND refclassid = 'pg_class'::regclass
          JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
          WHERE ev_class = relation AND ev_type = '1'
        UNION ALL SELECT inhparent, name FROM pg_inherits WHERE inhrelid = relation
        UNION ALL SELECT inhrelid, name FROM pg_inherits WHERE inhparent = relation
      ) AS linked
    )
    SELECT FROM reached
      JOIN pg_attribute ON attrelid = relation AND attname = name
      JOIN pg_type AS type ON type.oid = atttypid
      LEFT JOIN pg_attrdef AS own ON adrelid = attrelid AND adnum = attnum
      WHERE COALESCE(pg_get_expr(adbin, adrelid), typdefault) LIKE '%nextval(%'
        OR EXISTS (
          SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass
            AND (classid = 'pg_attrdef'::regclass AND objid = own.oid
              OR classid = 'pg_type'::regclass AND objid = type.oid AND typdefault IS NOT NULL)
        )
        OR EXISTS (
          SELECT FROM pg_depend JOIN pg_class AS owned ON classid = 'pg_class'::regclass AND owned.oid = objid
            WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum AND relkind = 'S'
        )
  )`;
}
