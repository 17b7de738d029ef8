-- The ?2 snapshots that most deserve room in the page, best first, starting with snapshot ?1.
-- Multiplying the two ranks gives the largest processes many snapshots and the rest a few.
WITH numbered AS (
  SELECT snapshot_id, process_id, kind, live_blocks,
         row_number() OVER (PARTITION BY process_id ORDER BY snapshot_id) - 1 AS ordinal,
         row_number() OVER (PARTITION BY process_id, kind, label ORDER BY snapshot_id DESC) AS age
  FROM snapshots
), process_ranks AS (
  SELECT process_id,
         row_number() OVER (ORDER BY max(snapshot_id = ?1) DESC, max(resident_bytes) DESC) AS place
  FROM snapshots
  GROUP BY process_id
), ranked AS (
  -- The lowest set bit of the ordinal spreads the remaining choices evenly over the run.
  SELECT *, row_number() OVER (
    PARTITION BY process_id
    ORDER BY snapshot_id = ?1 DESC, kind IN ('end', 'peak') DESC, kind = 'failure' AND age <= 4 DESC,
             kind = 'periodic', age = 1 DESC, ordinal = 0 DESC, ordinal & -ordinal DESC, ordinal
  ) AS place
  FROM numbered
)
SELECT snapshot_id, process_id, live_blocks, page_bytes
FROM ranked JOIN process_ranks USING (process_id) JOIN processes USING (process_id)
ORDER BY ranked.place * process_ranks.place, process_ranks.place
LIMIT ?2;
