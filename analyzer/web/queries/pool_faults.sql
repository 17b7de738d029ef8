-- What process ?1 never gave back to its pools, and how it misused them; the ?2 largest.
SELECT *, count(*) OVER () AS rows_in_all FROM (
  SELECT name, kind, 0 AS misuse, stack_id, function, count, bytes
  FROM pool_leaks WHERE process_id = ?1
  UNION ALL
  SELECT name, kind, 1, stack_id, function, count, NULL
  FROM pool_misuse WHERE process_id = ?1)
ORDER BY misuse DESC, bytes DESC
LIMIT ?2;
