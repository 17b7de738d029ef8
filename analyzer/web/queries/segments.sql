-- The ?2 largest segments of process ?1.
SELECT address, size_bytes, stack_id, function, type, path, created_ns, released_ns,
       peak_committed_bytes, reused_bytes, count(*) OVER () AS rows_in_all
FROM segments
WHERE process_id = ?1
ORDER BY size_bytes DESC, segment_id
LIMIT ?2;
