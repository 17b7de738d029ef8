-- Samples of process ?1 together with its snapshots, so that each mark lies on the lines. Beyond
-- ?2 of them, each group of neighbours is represented by its most resident one.
WITH points AS (
  SELECT time_ns, virtual_bytes, private_bytes, resident_bytes, live_bytes
  FROM timeline WHERE process_id = ?1
  UNION
  SELECT time_ns, virtual_bytes, private_bytes, resident_bytes, live_bytes
  FROM snapshots WHERE process_id = ?1 AND resident_bytes IS NOT NULL
)
SELECT time_ns, virtual_bytes, private_bytes, max(resident_bytes) AS resident_bytes, live_bytes,
       count(*) AS merged
FROM (SELECT *, ntile(?2) OVER (ORDER BY time_ns) AS tile FROM points)
GROUP BY tile
ORDER BY tile;
