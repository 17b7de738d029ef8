-- The evidence at :snapshot of :process. A query that has the name of a structure in analyzer/diagnosis gives that
-- structure's members, in order. Thresholds come as parameters, from ranking.h.

-- name: suspects
-- The processes that could explain the run, the largest last: the few largest, and those that failed or were killed.
WITH ranked AS (
  SELECT process_id, peak_resident_bytes AS bytes, max(peak_resident_bytes) OVER () AS most_bytes,
    process_id IN (SELECT process_id FROM failures WHERE cause <> 'invalid') OR exit_status IS 137 OR oom_killed IS 1 AS is_troubled
  FROM processes WHERE :process IN (0, process_id) AND process_id IN (SELECT process_id FROM snapshots)),
placed AS (
  SELECT *, row_number() OVER (PARTITION BY is_troubled ORDER BY bytes DESC, process_id DESC) AS place FROM ranked)
SELECT process_id FROM placed
WHERE place <= :suspects AND (is_troubled OR coalesce(bytes >= most_bytes / :a_tenth, place = 1))
ORDER BY bytes, process_id

-- name: course_sample
SELECT time_ns, resident_bytes, live_bytes FROM timeline WHERE process_id = :process ORDER BY time_ns

-- name: course_snapshot
-- `occasion` is as in moments.h.
SELECT snapshot_id, time_ns,
  CASE kind WHEN 'mark' THEN 0 WHEN 'failure' THEN 1 WHEN 'steady' THEN 2 WHEN 'end' THEN 3 ELSE 4 END AS occasion,
  in_teardown, exact, busy_ns, resident_bytes, private_bytes, live_bytes,
  (SELECT total(bytes) FROM ledger l WHERE l.snapshot_id = s.snapshot_id
   AND category IN ('pinned', 'releasable', 'cached')) AS free_heap_bytes,
  first_value(snapshot_id) OVER series AS series, sum(1 + skipped_marks) OVER series - 1 AS place
FROM snapshots s WHERE process_id = :process
WINDOW series AS (PARTITION BY kind, label ORDER BY snapshot_id) ORDER BY snapshot_id

-- name: ledger
-- Its errors, if :n is 1.
SELECT total(b * (c = 'live')) AS live, total(b * (c = 'padding')) AS padding, total(b * (c = 'pinned')) AS pinned,
  total(b * (c = 'releasable')) AS releasable, total(b * (c = 'cached')) AS cached, total(b * (c = 'mapped')) AS mapped,
  total(b * (c = 'static')) AS statics, total(b * (c = 'stack')) AS stack, total(b * (c = 'file')) AS file,
  total(b * (c = 'shared')) AS shared, total(b * (c = 'other')) AS other, total(b * (c = 'unknown')) AS unknown
FROM (SELECT category AS c, iif(:n, error_bytes, bytes) AS b FROM ledger WHERE snapshot_id = :snapshot)

-- name: snapshot
SELECT resident_bytes, virtual_bytes, private_bytes, live_bytes, peak_heap_bytes, arena_top_bytes, huge_page_bytes,
  lazy_free_bytes, blank_anonymous_bytes AS blank_bytes, exact, derived, in_teardown
FROM snapshots WHERE snapshot_id = :snapshot

-- name: process
SELECT ended_ns - started_ns AS life_ns, ended_by IN ('exit', 'exec') AS finished, peak_live_bytes, peak_resident_bytes,
  seen_live_bytes, seen_resident_bytes, pointer_bytes,
  (SELECT end_reason IS 'inspect' FROM recording)
    AND process_id IN (SELECT process_id FROM notes WHERE kind = 'lost_events') AS walk_failed,
  ended_by = 'exec' AND EXISTS (SELECT 1 FROM processes parent WHERE parent.process_id = p.parent_id AND parent.pid <> p.pid
                                  AND parent.executable = p.executable) AS only_launches
FROM processes p, (SELECT max(live_bytes) AS seen_live_bytes, max(resident_bytes) AS seen_resident_bytes
                 FROM snapshots WHERE process_id = :process)
WHERE process_id = :process

-- name: limits
SELECT free_bytes, largest_free_bytes, mappings, max_mappings, address_limit_bytes, data_limit_bytes, cgroup_bytes,
  cgroup_limit_bytes
FROM snapshots WHERE snapshot_id = :snapshot

-- name: failure
SELECT count, size_bytes, cause = 'fragmentation' AS lacked_room, free_bytes FROM (
-- include exhaustion/first_failure
)

-- name: misuse
SELECT (SELECT count(*) FROM (
-- include exhaustion/first_invalid_request
  )) AS invalid_requests,
  (SELECT sum(count) FROM pool_misuse WHERE process_id = :process AND first_ns <= :n) AS pool_calls

-- name: final_rise
-- What the resident size gained in the last stretch before a SIGKILL, and the last snapshot that was taken before
-- half of that.
WITH now AS (SELECT resident_bytes AS now_bytes, time_ns AS now_ns, (time_ns - started_ns) / :last_stretch AS span_ns
  FROM snapshots JOIN processes USING (process_id)
  WHERE snapshot_id = :snapshot AND kind = 'end' AND ended_by = 'signal' AND coalesce(exit_status, 137) = 137),
rise AS (SELECT *, now_bytes - coalesce((SELECT resident_bytes FROM timeline WHERE process_id = :process
  AND time_ns <= now_ns - span_ns ORDER BY time_ns DESC LIMIT 1), 0) AS bytes FROM now)
SELECT bytes, span_ns, (SELECT max(snapshot_id) FROM snapshots WHERE process_id = :process
  AND snapshot_id <> :snapshot AND resident_bytes <= now_bytes - bytes / :most) AS before_id
FROM rise

-- name: tree
SELECT sum(bytes) AS anonymous_bytes
FROM (SELECT min(pss_bytes, anonymous_bytes) AS bytes, min(abs(time_ns - :n)) FROM snapshots
  JOIN processes USING (process_id) WHERE process_id = :process OR :n BETWEEN started_ns AND ended_ns
  GROUP BY process_id)

-- name: waste
SELECT total(freed_bytes) AS freed_bytes, total(max(0, shrunk_bytes - padding_bytes)) AS shrunk_bytes,
  total(min(shrunk_bytes, padding_bytes)) AS shrunk_padding_bytes, total(aligned_bytes) AS aligned_bytes,
  total(remote_bytes) AS remote_bytes, total(free_only_bytes) AS free_only_bytes, total(purged_bytes) AS purged_bytes,
  total(cached_bytes) AS cached_bytes, max(caching_threads) AS caching_threads
FROM waste WHERE snapshot_id = :snapshot

-- name: heaps
SELECT total(resident_bytes * (holes > 0 OR live_blocks > 1)) AS resident_bytes,
  total(min(huge_page_bytes, releasable_bytes)) AS in_huge_pages,
  total(iif(pinned_bytes + releasable_bytes > 0
            AND (SELECT role FROM frames f WHERE f.stack_id = s.stack_id AND depth = 0) = 'libc',
            pinned_bytes + releasable_bytes, 0)) AS in_libc,
  (SELECT total(pymalloc_bytes) FROM pinned WHERE snapshot_id = :snapshot) AS in_pymalloc
FROM heaps JOIN segments s USING (segment_id) WHERE snapshot_id = :snapshot AND origin <> 'pymalloc'

-- name: block_bytes
-- The mean size of the blocks of stack :n.
SELECT allocated_bytes / allocations FROM sites WHERE process_id = :process AND stack_id = :n

-- name: aligned_block_bytes
SELECT allocated_bytes / allocations FROM waste JOIN sites USING (stack_id)
WHERE snapshot_id = :snapshot AND process_id = :process AND aligned_bytes > 0 ORDER BY aligned_bytes DESC LIMIT 1

-- name: in_holes_from
-- Resident in holes of about :n bytes or more; a row has those up to twice its least size.
SELECT total(resident_bytes) FROM hole_sizes WHERE snapshot_id = :snapshot AND scope = 'heap' AND 2 * min_bytes > :n

-- name: glibc
SELECT arenas, trim_bytes, estimated_bytes, thread_cache_bytes, trim_threshold_bytes, mmap_threshold_bytes,
  top_pad_bytes, arena_max
FROM malloc_state WHERE snapshot_id = :snapshot

-- name: slabs
SELECT 1 AS was_read, dirty_bytes, purge_bytes, thread_cache_bytes, thread_caches
FROM slab_state WHERE snapshot_id = :snapshot

-- name: arenas
-- One is wasteful with more than :n bytes free.
SELECT sum(pinned_bytes + releasable_bytes > :n) AS wasteful, total(top_bytes) AS top_bytes,
  total(releasable_bytes * (live_bytes = 0)) AS unpinned_bytes,
  total(resident_bytes - needed_bytes) AS beyond_bytes, total(needed_bytes) - max(needed_bytes) AS repeated_bytes
FROM (SELECT a.*, min(a.resident_bytes, peak_heap_bytes / 100 * :arena_room_percent) AS needed_bytes
      FROM arenas a JOIN snapshots USING (snapshot_id) WHERE snapshot_id = :snapshot)

-- name: queued
WITH queued AS (
  SELECT q.stack_id, coalesce(resident_bytes, live_bytes) AS bytes, live_blocks, served_bytes, handed_bytes, longest_wait_ns
  FROM queues q JOIN sites USING (process_id, stack_id) JOIN site_usage u ON u.stack_id = q.stack_id
  WHERE process_id = :process AND snapshot_id = :snapshot AND live_blocks >= :queue_blocks
    AND served_bytes >= peak_bytes / :queue_served
    AND longest_wait_ns >= max(:queue_wait_ns, :queue_wait_ratio * first_wait_ns))

-- name: backlog
-- include evidence/queued
SELECT total(bytes) AS bytes, total(served_bytes) AS served_bytes, total(handed_bytes) AS handed_bytes,
  max(longest_wait_ns) AS longest_wait_ns
FROM queued

-- name: blank
-- Blocks that are still live at a later snapshot, and less blank there, were put to use.
SELECT total(blank_live_bytes) AS bytes,
  total(max(0, blank_live_bytes - (
    SELECT min(later.blank_live_bytes) FROM snapshots s JOIN site_usage later USING (snapshot_id)
    WHERE process_id = :process AND snapshot_id > :snapshot AND later.stack_id = u.stack_id
      AND later.live_bytes >= u.live_bytes))) AS used_later_bytes
FROM site_usage u WHERE snapshot_id = :snapshot AND blank_live_bytes > 0

-- name: lost
-- include holders/lost_by_stack
SELECT total(resident_bytes) AS bytes, total(requested_bytes) AS requested_bytes, sum(blocks) AS blocks,
  sum(blocks - direct_blocks) AS indirect_blocks
FROM lost

-- name: unjoined
-- include holdings/unjoined
SELECT total(bytes) AS bytes, total(virtual_bytes) AS virtual_bytes, count(*) AS threads,
  sum(coalesce(released_ns - ended_ns >= :patience_ns, 1)) AS forgotten,
  sum(released_ns IS NULL AND started_ns > (SELECT min(ended_ns) FROM unjoined)) AS successors
FROM unjoined

-- name: locked
-- include holdings/locked
SELECT total(locked_bytes) AS bytes, total(bytes) AS unused_bytes, total(blank_bytes) AS blank_bytes,
  total(free_bytes) AS free_bytes, total(bytes * (type = 'stack')) AS stack_bytes,
  total(locked_bytes * unread) AS unread_bytes,
  total(bytes) - (SELECT min(bytes) FROM (
    SELECT total(bytes) AS bytes FROM unused WHERE snapshot_id > :snapshot GROUP BY snapshot_id
    HAVING sum(locked_bytes) >= (SELECT sum(locked_bytes) FROM unused WHERE snapshot_id = :snapshot))) AS used_later_bytes
FROM unused WHERE snapshot_id = :snapshot

-- name: memory_files
-- Tidying up at exit does not excuse what a mark or a steady state shows.
SELECT total(bytes) AS bytes, total(unused_bytes) AS unused_bytes, sum(files) AS files,
  total(bytes) - iif(count(*) = 0, 0, (
    SELECT min((SELECT total(unused_bytes) FROM memory_files f WHERE f.snapshot_id = later.snapshot_id))
    FROM snapshots now JOIN snapshots later USING (process_id)
    WHERE now.snapshot_id = :snapshot AND later.snapshot_id > :snapshot
      AND (now.kind NOT IN ('mark', 'steady') OR later.kind IN ('mark', 'steady')))) AS used_later_bytes
FROM memory_files WHERE snapshot_id = :snapshot

-- name: copied
-- The family is every image joined to this one by forks. Each child counts at the snapshot up to time :n where it had
-- copied most, if that is a real share of its memory.
WITH RECURSIVE forks AS MATERIALIZED (SELECT process_id, parent_id FROM processes WHERE forked),
  ancestors (id) AS (SELECT :process UNION SELECT parent_id FROM forks JOIN ancestors ON process_id = id),
  family (id) AS (SELECT id FROM ancestors UNION SELECT process_id FROM forks JOIN family ON parent_id = id),
  copiers AS MATERIALIZED (SELECT max(copied_bytes) AS bytes, pss_bytes, started_ns, ended_ns
  FROM snapshots JOIN processes USING (process_id) WHERE copied_bytes >= :listed_bytes AND time_ns <= :n
  AND copied_bytes >= anonymous_bytes / :a_tenth AND +process_id IN family GROUP BY process_id),
  changes AS (SELECT started_ns AS time_ns, bytes FROM copiers UNION ALL SELECT ended_ns + 1, -bytes FROM copiers)
SELECT sum(bytes) AS bytes, count(*) AS processes, max(bytes) AS most_bytes, sum(pss_bytes) AS pss_bytes,
  (SELECT max(total) FROM (SELECT sum(bytes) OVER (ORDER BY time_ns) AS total FROM changes)) AS at_once_bytes
FROM copiers
