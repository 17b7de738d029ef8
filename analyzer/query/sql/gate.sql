-- name: selection
CREATE TEMP TABLE selected (process_id INTEGER PRIMARY KEY)

-- name: programs
-- Each process, and each program that ran untraced, with whether it is to be judged. :only and :skip are JSON arrays
-- of patterns; one with a slash is for the whole path. Without :only, cargo's toolchain is left out: cargo itself, the
-- tools that it starts, and all that those start, except for the tests that rustdoc runs. If :tests lists any,
-- only the processes that ran them count.
WITH RECURSIVE paths AS (
  SELECT process_id, pid, parent_id, coalesce(executable, '') AS path, NULL AS note FROM processes
  UNION ALL SELECT NULL, NULL, process_id, substr(text, instr(text, ' ran ') + 5,
    max(instr(text, ' untraced: ') - instr(text, ' ran ') - 5, 0)), text FROM notes WHERE kind = 'untraced'
), named AS MATERIALIZED (
  SELECT *, substr(path, length(rtrim(path, replace(path, '/', ''))) + 1) AS name FROM paths
), toolchain (process_id, note, runs_tests) AS (
  SELECT process_id, note, 1 FROM named WHERE name IN ('cargo', 'rustup', 'cargo-nextest')
  UNION SELECT n.process_id, n.note, t.runs_tests AND n.name IN ('cargo', 'rustup', 'cargo-nextest', 'rustdoc')
  FROM toolchain t JOIN named n ON n.parent_id = t.process_id
  WHERE NOT t.runs_tests OR n.name IN ('rustc', 'rustdoc', 'rustup', 'clippy-driver', 'sccache', 'git')
    OR n.name GLOB 'build[-_]script[-_]*'
), programs AS (
  SELECT *, iif(:only = '[]', coalesce(process_id, note) NOT IN (SELECT coalesce(process_id, note) FROM toolchain),
      EXISTS (SELECT 1 FROM json_each(:only) WHERE iif(instr(value, '/'), n.path, n.name) GLOB value))
    AND NOT EXISTS (SELECT 1 FROM json_each(:skip) WHERE iif(instr(value, '/'), n.path, n.name) GLOB value)
    AND (:tests = '[]' OR pid IN (SELECT json_extract(value, '$.pid') FROM json_each(:tests))) AS is_judged
  FROM named n)

-- name: select
-- include gate/programs
INSERT INTO selected SELECT process_id FROM programs WHERE is_judged AND note IS NULL

-- name: untraced
-- include gate/programs
SELECT 'untraced' AS topic, note || ' To leave it out, give --skip ' || quote(name) AS text
FROM programs WHERE is_judged AND note IS NOT NULL

-- name: judged
-- A process that ended in exec is a wrapper script, or a fork on its way to another program.
WITH titled AS (SELECT *, printf('pid %d (%s)', pid, substr(masked_command, 1, 60)) AS title,
    (SELECT end_reason IS 'inspect' FROM recording) AS inspected FROM processes WHERE process_id IN selected),
  judged AS (SELECT * FROM titled WHERE ended_by IS NOT 'exec'),
  judged_ids AS (SELECT process_id FROM judged),
  judged_snapshots AS (SELECT * FROM snapshots WHERE process_id IN judged_ids),
  judged_scans AS (SELECT process_id, snapshot_id FROM judged_snapshots JOIN scans USING (snapshot_id) WHERE kind = 'end'),
  judged_pinned AS (SELECT ledger.* FROM ledger JOIN judged_snapshots USING (snapshot_id)
    WHERE category = 'pinned' AND pages_known)

-- name: sites
-- The stacks of one kind of site. Leaks have a row for each `state`, which is NULL without a scan. Growth without
-- marks is `incidental`; `leaked` growth is mostly never freed. The peak's stacks are the largest of its process.
-- include gate/judged
, lost AS MATERIALIZED (
  SELECT process_id, stack_id, state, bytes, blocks FROM judged_scans JOIN reachability USING (snapshot_id)
  WHERE :kind = 'leaks' AND state != 'reachable'
), unfreed AS (
  SELECT * FROM lost
  UNION ALL
  SELECT process_id, stack_id, iif(process_id IN (SELECT process_id FROM judged_scans), 'reachable', NULL),
    l.bytes - coalesce(lost_bytes, 0), l.blocks - coalesce(lost_blocks, 0)
  FROM leaks l LEFT JOIN (SELECT process_id, stack_id, sum(bytes) AS lost_bytes, sum(blocks) AS lost_blocks
                          FROM lost GROUP BY 1, 2) USING (process_id, stack_id)
  WHERE :kind = 'leaks' AND process_id IN judged_ids
)
SELECT process_id, stack_id, bytes, blocks AS count, 0 AS incidental, 0 AS leaked, state,
  (SELECT call FROM sites s WHERE s.process_id = u.process_id AND s.stack_id = u.stack_id) AS call
FROM unfreed u WHERE blocks > 0
UNION ALL
SELECT process_id, stack_id, sum(mapped_bytes), count(*), 0, 0, NULL, 'mmap' FROM segments
WHERE :kind = 'unreleased_mappings' AND origin = 'program' AND NOT inherited AND mapped_bytes > 0
  AND stack_id IS NOT NULL AND process_id IN judged_ids GROUP BY stack_id, process_id
UNION ALL
SELECT process_id, stack_id, max(1, max(bytes_per_mark)), 1,
  max(label) IS NULL,
  (SELECT bytes FROM leaks l WHERE l.process_id = g.process_id AND l.stack_id = g.stack_id) * 2 >= max(last_bytes),
  NULL, (SELECT call FROM sites s WHERE s.process_id = g.process_id AND s.stack_id = g.stack_id)
FROM growing_stacks g
WHERE :kind = 'growth' AND (scope = 'stack' OR bytes_per_mark > 0) AND process_id IN judged_ids
GROUP BY process_id, stack_id
UNION ALL
SELECT * FROM (
  SELECT process_id, stack_id, peak_bytes, 1, 0, 0, NULL, call FROM sites WHERE :kind = 'peak_sites'
    AND process_id = (SELECT process_id FROM judged ORDER BY peak_live_bytes DESC LIMIT 1)
  ORDER BY peak_bytes DESC, stack_id LIMIT 1000)

-- name: site_processes
-- :shares is a JSON array of [process, stack, bytes].
SELECT process_id, pid, masked_command AS command, sum(bytes) AS bytes, json_group_array(DISTINCT stack_id) AS stacks
FROM (SELECT json_extract(value, '$[0]') AS process_id, json_extract(value, '$[1]') AS stack_id,
             json_extract(value, '$[2]') AS bytes FROM json_each(:shares))
JOIN processes USING (process_id) GROUP BY process_id ORDER BY 4 DESC, 1 LIMIT 100

-- name: intervals
-- The stretches between marks in which :stacks of :process gained the most that they kept to the end.
WITH points AS (
  SELECT snapshot_id, time_ns, kind = 'end' AS is_end,
    label || iif(count(*) OVER (PARTITION BY label) > 1,
                 '#' || sum(1 + skipped_marks) OVER (PARTITION BY label ORDER BY snapshot_id), '') AS mark
  FROM snapshots WHERE process_id = :process AND kind IN ('mark', 'end') AND :kind IN ('lost', 'leaks')
), series AS (
  SELECT *, coalesce(iif(:kind = 'lost',
    (SELECT sum(bytes) FROM reachability r WHERE r.snapshot_id = p.snapshot_id AND state != 'reachable'
       AND stack_id IN (SELECT value FROM json_each(:stacks))),
    (SELECT sum(live_bytes) FROM site_usage u WHERE u.snapshot_id = p.snapshot_id
       AND stack_id IN (SELECT value FROM json_each(:stacks)))), 0) AS bytes
  FROM points p WHERE EXISTS (SELECT 1 FROM points WHERE NOT is_end)
    AND (:kind != 'lost' OR snapshot_id IN (SELECT snapshot_id FROM scans))
), kept AS (
  SELECT *, min(bytes) OVER (ORDER BY is_end DESC, snapshot_id DESC) AS kept_bytes FROM series
)
SELECT after_mark, before_mark, bytes FROM (
  SELECT snapshot_id, lag(mark) OVER run AS after_mark, mark AS before_mark,
    kept_bytes - lag(kept_bytes, 1, 0) OVER run AS bytes
  FROM kept WINDOW run AS (ORDER BY is_end, snapshot_id))
WHERE bytes > 0 ORDER BY bytes DESC, snapshot_id LIMIT 10

-- name: test_marks
-- :marks is a JSON array of three objects, each with the label of a mark in the process :pid.
WITH marks AS (SELECT key AS place, snapshot_id FROM json_each(:marks) JOIN snapshots ON label = json_extract(value, '$.label')
  WHERE process_id IN (SELECT process_id FROM processes WHERE pid = :pid))

-- name: test_mark_count
-- include gate/test_marks
SELECT count(*) FROM marks

-- name: test_gains
-- include gate/test_marks
SELECT stack_id, sum(live_bytes * (place = 0)) AS first_bytes, sum(live_bytes * (place = 1)) AS middle_bytes,
  sum(live_bytes * (place = 2)) AS last_bytes
FROM marks CROSS JOIN site_usage USING (snapshot_id)
GROUP BY stack_id HAVING first_bytes != middle_bytes OR middle_bytes != last_bytes

-- name: root
SELECT masked_command AS command FROM processes ORDER BY process_id LIMIT 1

-- name: has_scans
-- include gate/judged
SELECT 1 FROM judged_scans

-- name: has_objects
-- include gate/judged
SELECT 1 FROM judged WHERE objects

-- name: has_debug_info
-- include gate/judged
SELECT NOT EXISTS (SELECT 1 FROM modules WHERE symbols != 'debug_info' AND path IN (SELECT executable FROM judged))

-- name: totals
-- include gate/judged
SELECT max(peak_live_bytes) AS peak_live_bytes, max(peak_private_bytes) AS peak_private_bytes,
  max(peak_virtual_bytes) AS peak_virtual_bytes, max(peak_resident_bytes) AS peak_resident_bytes,
  (SELECT max(bytes) FROM judged_pinned) AS pinned_bytes, sum(allocations) AS allocations,
  (SELECT coalesce(sum(count), 0) FROM failures WHERE process_id IN judged_ids) AS failed_allocations,
  (SELECT min(largest_free_bytes) FROM judged_snapshots) AS largest_free_bytes
FROM judged

-- name: top_sites
-- The stacks that add most to one of those totals.
-- include gate/judged
SELECT * FROM (
  SELECT stack_id, peak_bytes AS value FROM sites WHERE :total = 'peak_live_bytes'
    AND process_id = (SELECT process_id FROM judged ORDER BY peak_live_bytes DESC LIMIT 1)
  UNION ALL SELECT stack_id, max(iif(:total = 'peak_private_bytes', peak_committed_bytes, size_bytes)) FROM segments
    WHERE :total IN ('peak_private_bytes', 'peak_virtual_bytes') AND process_id IN judged_ids AND stack_id IS NOT NULL
    GROUP BY stack_id
  UNION ALL SELECT stack_id, live_bytes FROM site_usage WHERE :total = 'peak_resident_bytes'
    AND snapshot_id = (SELECT snapshot_id FROM judged_snapshots ORDER BY resident_bytes DESC LIMIT 1)
  UNION ALL SELECT stack_id, pinned_bytes FROM pinned WHERE :total = 'pinned_bytes'
    AND snapshot_id = (SELECT snapshot_id FROM judged_pinned ORDER BY bytes DESC LIMIT 1)
  UNION ALL SELECT stack_id, sum(allocations) FROM sites
    WHERE :total = 'allocations' AND process_id IN judged_ids GROUP BY stack_id
  UNION ALL SELECT stack_id, sum(count) FROM failures
    WHERE :total = 'failed_allocations' AND process_id IN judged_ids GROUP BY stack_id)
WHERE value > 0 ORDER BY value DESC, stack_id DESC LIMIT 5

-- name: failures
-- include gate/judged
SELECT stack_id, size_bytes, cause FROM failures WHERE process_id IN judged_ids

-- name: has_series
-- Not asked of `growth`: a series in which nothing is live has no row there, and nothing grows in it.
-- include gate/judged
SELECT 1 FROM judged_snapshots
GROUP BY process_id, kind, label HAVING count(*) >= CASE kind WHEN 'mark' THEN 3 WHEN 'periodic' THEN 4 END

-- name: has_threads
-- include gate/judged
SELECT 1 FROM segments WHERE type = 'stack' AND stack_id IS NOT NULL AND process_id IN judged_ids

-- name: missing_evidence
-- This and the queries below give sentences for the user. Only the first few of each `topic` are shown.
-- include gate/judged
SELECT 'damage' AS topic, 'the trace is incomplete: ' || coalesce(damage, 'it is damaged') AS text
FROM recording WHERE NOT intact
UNION ALL SELECT 'incomplete', 'the trace is incomplete: its window has dropped ' || dropped_processes
  || ' of its process images; record it without --window'
FROM recording WHERE dropped_processes > 0
UNION ALL SELECT DISTINCT 'notes', text FROM notes WHERE kind IN ('untraced_root', 'lost_events')
  AND (process_id IS NULL OR process_id IN (SELECT process_id FROM titled))
UNION ALL SELECT 'incomplete', title || CASE WHEN inspected THEN ' was inspected, not traced; use record'
  WHEN ended_by = 'running' THEN ' is incomplete: it was still running; let it end first'
  WHEN ended_by = 'limit' THEN ' is incomplete: recording stopped at a limit; raise it'
  ELSE ' is incomplete: some of its events are missing; record it again' END
FROM titled WHERE NOT complete OR inspected OR ended_by IN ('running', 'limit')
UNION ALL SELECT 'hidden', title || ' has an allocator of its own in its executable, which hides its blocks;'
  || ' link the allocator as a shared library' FROM judged WHERE NOT blocks_visible AND NOT inspected

-- name: sampled
-- include gate/judged
SELECT 'sampled' AS topic, title || ' was sampled, and a baseline or a budget for blocks needs every one;'
  || ' record it without --sample' AS text
FROM judged WHERE process_id IN (SELECT process_id FROM processes WHERE sample_rate > 1)
UNION ALL SELECT 'sampled', title || ' has a random sample of its objects in this database; give check the trace'
FROM judged WHERE object_rate > 1

-- name: nothing_judged
-- include gate/judged
SELECT 'processes' AS topic, iif(EXISTS (SELECT 1 FROM processes WHERE ended_by IS NOT 'exec'),
  '--only, --skip and the rule for cargo''s toolchain leave no process to judge; the executables are '
    || (SELECT group_concat(DISTINCT executable) FROM processes),
  'no program was traced to its end') AS text
WHERE NOT EXISTS (SELECT 1 FROM judged)

-- name: other_notes
SELECT DISTINCT 'notes' AS topic, text FROM notes WHERE kind NOT IN ('untraced', 'untraced_root', 'lost_events')
  AND (process_id IS NULL OR process_id IN selected)

-- name: scans_were_on
-- A trace older than 0.3.0 shows that only by having one.
SELECT 1 FROM processes WHERE holders UNION ALL SELECT 1 FROM scans

-- name: missing_scans
-- :remedy is the way to do without the scan, if there is one.
-- include gate/judged
SELECT 'scans' AS topic, title || ' was not scanned at its end, so its lost blocks are not known: ' || CASE
  WHEN ended_by = 'signal' THEN 'a signal killed it. Let it exit by itself'
  WHEN EXISTS (SELECT 1 FROM notes n WHERE n.process_id = j.process_id AND text LIKE '% was not scanned %')
    THEN 'the warning below gives the cause. Mend that'
  ELSE 'it exited by a raw system call. Let it call exit or _exit' END
  || ', or leave it out with --skip' || :remedy AS text
FROM judged j WHERE process_id NOT IN (SELECT process_id FROM judged_scans)

-- name: missing_debug_info
-- Of the modules that :names, a JSON array, lists.
SELECT DISTINCT 'symbols' AS topic, CASE symbols WHEN 'symbols' THEN path || ' has no debug information'
  WHEN 'exported' THEN path || ' has no symbols and no debug information'
  ELSE 'no symbols or debug information were found for the recorded build of ' || path END
  || ', so sites may not match; totals are still compared.'
  || ' Build with -g, or name its debug file''s folder with --debug-dir' AS text
FROM modules WHERE symbols != 'debug_info' AND name IN (SELECT value FROM json_each(:names))

-- name: failed_command
-- include gate/judged
SELECT 'status' AS topic,
  title || ' ended with status ' || exit_status || ', so it may not have done all its work' AS text
FROM judged WHERE exit_status != 0 AND pid = (SELECT root_pid FROM recording)
