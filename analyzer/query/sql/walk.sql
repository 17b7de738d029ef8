-- name: classes
-- Here and in the next two, what `attach` began with serves every snapshot of that process and its forks.
-- Those that take the most memory; at most :n.
SELECT * FROM block_classes WHERE snapshot_id = :snapshot OR snapshot_id IS NULL
  AND process_id = (SELECT iif(forked, parent_id, process_id) FROM processes WHERE process_id = :process)
ORDER BY bytes + pinned_bytes DESC LIMIT :n

-- name: pinning_class
SELECT *, sum(blocks) OVER () AS all_blocks
FROM block_classes WHERE snapshot_id = :snapshot OR snapshot_id IS NULL
  AND process_id = (SELECT iif(forked, parent_id, process_id) FROM processes WHERE process_id = :process)
ORDER BY pinned_bytes DESC LIMIT 1

-- name: largest_class
SELECT * FROM block_classes WHERE snapshot_id = :snapshot OR snapshot_id IS NULL
  AND process_id = (SELECT iif(forked, parent_id, process_id) FROM processes WHERE process_id = :process)
ORDER BY bytes DESC LIMIT 1

-- name: pinning_objects
-- Python's arenas hold nothing larger.
SELECT * FROM block_classes WHERE snapshot_id = :snapshot AND max_bytes <= 512 ORDER BY pinned_bytes DESC LIMIT 1

-- name: holders
-- What holds the most, by a pointer scan; at most :n.
SELECT coalesce(holder, '(several at once)') AS name, kind, sum(bytes) AS bytes, sum(blocks) AS blocks
FROM holders WHERE snapshot_id = :snapshot GROUP BY holder, kind ORDER BY 3 DESC LIMIT :n
