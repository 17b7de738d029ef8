-- The resident pages of snapshot ?1. Runs shorter than ?2 bytes are merged with those that start
-- in the same ?2 bytes of their segment.
SELECT min(address) AS address, max(address + size_bytes) - min(address) AS size_bytes,
       sum(size_bytes) AS resident_bytes, sum(pinned_bytes) AS pinned_bytes,
       sum(iif(live_bytes = 0 AND pinned_bytes = 0, size_bytes, 0)) AS empty_bytes
FROM pages
WHERE snapshot_id = ?1 AND resident
GROUP BY iif(size_bytes >= ?2, -address, address / ?2), segment_id
ORDER BY 1;
