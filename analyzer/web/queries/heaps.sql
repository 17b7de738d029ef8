-- The most resident heaps at snapshot ?1; at most ?2.
SELECT address, size_bytes, resident_bytes, pinned_bytes
FROM heaps
WHERE snapshot_id = ?1 AND resident_bytes > 0
ORDER BY resident_bytes DESC
LIMIT min(?2, 16);
