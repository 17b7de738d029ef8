-- The map of snapshot ?1. Beyond 8 * ?2 regions, the smallest neighbours are merged, together with
-- the gaps between them; a merged row takes its other columns from its largest region. A region
-- of a heap gets its share of that heap's pinned and releasable bytes; others have NULL.
WITH measured AS (
  SELECT *, max(size_bytes, coalesce(lag(size_bytes) OVER up, 0),
                address - coalesce(lag(address + size_bytes) OVER up, 0)) AS weight
  FROM regions
  WHERE snapshot_id = ?1
  WINDOW up AS (ORDER BY address)
), cut AS (
  SELECT *, row_number() OVER (ORDER BY weight DESC, address & -address DESC) <= 8 * ?2 AS starts
  FROM measured
), grouped AS (
  SELECT *, sum(starts) OVER (ORDER BY address) AS run FROM cut
), runs AS (
  SELECT run, min(address) AS first, max(address + size_bytes) - min(address) AS length,
         sum(resident_bytes) AS resident, count(*) AS merged
  FROM grouped GROUP BY run
), largest AS (
  SELECT run, max(size_bytes), segment_id, permissions, state, type, stack_id, path
  FROM grouped GROUP BY run
)
SELECT first AS address, length AS size_bytes, resident AS resident_bytes, merged, permissions,
       state, type, stack_id, path,
       1.0 * resident * h.pinned_bytes / h.resident_bytes AS pinned_bytes,
       1.0 * resident * h.releasable_bytes / h.resident_bytes AS releasable_bytes
FROM runs JOIN largest USING (run)
LEFT JOIN heaps h ON h.snapshot_id = ?1 AND h.segment_id = largest.segment_id
ORDER BY first;
