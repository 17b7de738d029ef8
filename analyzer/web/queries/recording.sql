-- The recording, and the snapshot (?1) that the page opens on.
SELECT started_at, (SELECT count(*) FROM processes) AS processes,
       s.snapshot_id AS opening_snapshot_id
FROM recording, snapshots s
WHERE s.snapshot_id = ?1;
