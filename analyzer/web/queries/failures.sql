-- The first ?2 failures of process ?1.
SELECT snapshot_id, stack_id, function, size_bytes, count, cause, time_ns,
       largest_free_bytes, free_bytes, limit_name, count(*) OVER () AS rows_in_all
FROM failures
WHERE process_id = ?1
ORDER BY time_ns
LIMIT ?2;
