-- All segments of process ?1, by the function that mapped them; the ?2 largest.
SELECT coalesce(function, '(no call stack)') AS function, count(*) AS segments,
       count(released_ns) AS released, total(size_bytes) AS size_bytes,
       total(peak_committed_bytes) AS peak_committed_bytes, total(reused_bytes) AS reused_bytes,
       total(recommitted_bytes) AS recommitted_bytes, total(purged_bytes) AS purged_bytes,
       total(refilled_bytes) AS refilled_bytes, count(*) OVER () AS rows_in_all
FROM segments
WHERE process_id = ?1
GROUP BY 1
ORDER BY size_bytes DESC
LIMIT ?2;
