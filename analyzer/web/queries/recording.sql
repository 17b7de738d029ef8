-- The recording, and the snapshot (?1) that the page opens on.
SELECT started_at, damage, (SELECT count(*) FROM processes) AS processes, ?1 AS opening_snapshot_id
FROM recording;
