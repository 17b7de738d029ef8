-- Names the first ?2 snapshots in ?1, a JSON array of rows of priorities.sql. `use` numbers the
-- marks that share a label.
SELECT * FROM (
  SELECT snapshot_id, process_id, time_ns, kind, label, resident_bytes, live_bytes,
         row_number() OVER (PARTITION BY process_id, kind, label ORDER BY snapshot_id) AS use,
         count(*) OVER (PARTITION BY process_id, kind, label) AS uses,
         count(*) OVER (PARTITION BY process_id) AS siblings
  FROM snapshots)
WHERE snapshot_id IN (SELECT json_extract(value, '$.snapshot_id') FROM json_each(?1) LIMIT ?2)
ORDER BY process_id, snapshot_id;
