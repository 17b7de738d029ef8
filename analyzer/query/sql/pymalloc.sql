-- name: pinned
SELECT sum(pymalloc_bytes) AS bytes FROM pinned WHERE snapshot_id = :snapshot

-- name: pinning
-- include sites/head
  , sum(live_bytes) AS live_bytes, sum(live_blocks) AS live_blocks, sum(sole_bytes) AS sole_bytes
FROM (SELECT *, pymalloc_bytes AS bytes FROM pinned WHERE snapshot_id = :snapshot AND pymalloc_bytes > 0)
-- include sites/tail
