-- The histograms of hole sizes at snapshot ?1.
SELECT scope, min_bytes, holes, bytes, largest_bytes, resident_bytes
FROM hole_sizes
WHERE snapshot_id = ?1
ORDER BY scope, min_bytes;
