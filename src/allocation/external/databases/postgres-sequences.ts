/** In a view's stored query: a result column's number, then the table and column that it shows, or 0 for neither. */
const RESULT_COLUMN = String.raw`:resno (\d+) :resname (?:\\.|[^ \\])+ :ressortgroupref \d+ :resorigtbl (\d+) :resorigcol (\d+)`;

/**
 * An SQL expression that says whether a sequence may fill the column. Both arguments are SQL literals.
 *
 * It looks at the column, at the same column of its table's parents and children, and at the column that a view shows
 * in its place. Only the view's stored query says which column that is. If the query does not say, as for a computed
 * column, every column that the view reads counts. Columns of subqueries that have the same number count too.
 *
 * A user's volatile function in a default counts as a sequence, because it may call one. A function that is not
 * volatile has promised not to change the database, so it counts only if its text names `nextval`.
 */
export function filledFromSequence(table: string, column: string): string {
  return `EXISTS (
    WITH RECURSIVE reached (relation, name) AS (
      SELECT ${table}::regclass::oid, ${column}::name
      UNION
      SELECT linked.* FROM reached, LATERAL (
        SELECT source.attrelid, source.attname FROM pg_rewrite AS rule
          JOIN pg_attribute AS shown ON shown.attrelid = ev_class AND shown.attname = name
          JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = rule.oid AND refclassid = 'pg_class'::regclass
          JOIN pg_attribute AS source ON source.attrelid = refobjid AND source.attnum = refobjsubid
          WHERE ev_class = relation AND ev_type = '1' AND (
            SELECT bool_or(part[3] = '0' OR part[2]::oid = refobjid AND part[3]::int = refobjsubid)
              FROM regexp_matches(ev_action::text, $pattern$${RESULT_COLUMN}$pattern$, 'g') AS part
              WHERE part[1]::int = shown.attnum
          ) IS NOT FALSE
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
          SELECT FROM pg_depend JOIN pg_proc AS called ON refclassid = 'pg_proc'::regclass AND called.oid = refobjid
            WHERE (provolatile = 'v' OR prokind = 'f' AND pg_get_functiondef(called.oid) ILIKE '%nextval%')
            AND (classid = 'pg_attrdef'::regclass AND objid = own.oid
              OR classid = 'pg_type'::regclass AND objid = type.oid AND typdefault IS NOT NULL)
        )
        OR EXISTS (
          SELECT FROM pg_depend JOIN pg_class AS owned ON classid = 'pg_class'::regclass AND owned.oid = objid
            WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum AND relkind = 'S'
        )
  )`;
}
