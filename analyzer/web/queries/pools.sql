-- The ?2 largest pools at snapshot ?1.
SELECT name, capacity_bytes, used_bytes, segments, fresh, reused, count(*) OVER () AS rows_in_all
FROM pools
WHERE snapshot_id = ?1
ORDER BY capacity_bytes DESC, pool_id
LIMIT ?2;
