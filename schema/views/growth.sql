-- How each call stack's live bytes move over a series of snapshots: one row per process, stack and
-- label. A series is three or more marks with one label. A process without such marks has its
-- periodic snapshots as a series, with a NULL label, if there are four or more. Of a series longer
-- than 16, evenly spaced snapshots are read.
--
-- A stack is `growing` if all of these hold; otherwise it is `released` if it ends below half of
-- its peak, and else `plateau`:
--   it reached a new high three times (twice in a series of three or four)
--   it has been level at the end for less time than once passed between two new highs
--   the later half of the series has a quarter or more of its growth since the second snapshot
--   its falls add up to at most a quarter of its growth
--   over periodic snapshots, which catch a program at any point of its work, it grew by 4 KiB
--   in a sample, it grew by more than the error; a smaller rise has a NULL verdict
CREATE VIEW growth (
  process_id,     -- processes.process_id
  stack_id,       -- stacks.stack_id
  label,          -- of the marks; NULL for periodic snapshots
  function,       -- stacks.function
  bytes_per_mark, -- the mean change in live bytes over the later half of the series
  verdict,        -- growing, plateau or released
  marks,          -- how many snapshots the series has
  first_bytes,    -- live at the first of them
  last_bytes,     -- live at the last
  peak_bytes      -- the most that was live at any that was read
) AS
WITH outlines AS MATERIALIZED (
  SELECT series_id, stack_id, process_id, label, marks,
         sum(live_bytes * (step = 1)) AS first_bytes,
         sum(live_bytes * (step = middle)) AS middle_bytes,
         sum(live_bytes * (step = steps)) AS last_bytes,
         max(live_bytes) AS peak_bytes, late_marks
  FROM _series CROSS JOIN _usage USING (snapshot_id)
  GROUP BY series_id, stack_id
), growing AS MATERIALIZED (SELECT series_id, stack_id FROM _growing WHERE scope = 0)
SELECT process_id, stack_id, label, (SELECT function FROM stacks WHERE stacks.stack_id = o.stack_id),
       (last_bytes - middle_bytes) / late_marks,
       CASE WHEN growing.stack_id IS NOT NULL THEN 'growing'
            WHEN last_bytes * 2 < peak_bytes THEN 'released'
            WHEN last_bytes > first_bytes AND (SELECT sample_rate > 1 FROM _processes p WHERE p.process_id = o.process_id)
              THEN NULL
            ELSE 'plateau' END,
       marks, first_bytes, last_bytes, peak_bytes
FROM outlines o LEFT JOIN growing USING (series_id, stack_id);

-- The snapshots that are read of each series. They are its steps, from 1 to `steps`, and
-- `late_marks` snapshots follow the step `middle`.
CREATE VIEW _series AS
WITH numbered AS (
  SELECT snapshot_id, process_id, label, kind,
         first_value(snapshot_id) OVER series AS series_id,
         sum(1 + skipped_marks) OVER series - 1 AS position, skipped_marks,
         sum(1 + skipped_marks) OVER (PARTITION BY process_id, kind, label) AS marks
  FROM snapshots
  WHERE kind IN ('mark', 'periodic')
  WINDOW series AS (PARTITION BY process_id, kind, label ORDER BY snapshot_id)
), points AS (
  SELECT snapshot_id, process_id, label, series_id, position, marks, min(marks, 16) AS steps,
         position * (min(marks, 16) - 1) / (marks - 1) + 1 AS step,
         (min(marks, 16) + 1) / 2 AS middle
  FROM numbered
  WHERE iif(kind = 'mark', marks >= 3, marks >= 4 AND process_id NOT IN (
          SELECT process_id FROM numbered WHERE kind = 'mark' AND marks >= 3))
    AND (position = 0 OR position * 15 / (marks - 1) > (position - 1 - skipped_marks) * 15 / (marks - 1))
)
SELECT *, marks - 1 - max(position * (step = middle)) OVER (PARTITION BY series_id) AS late_marks
FROM points;

-- The groups that each stack is in, by scope, narrowest first: 1 its script's line, 2 its script's
-- function, 3 its function and 4 its caller. An interpreter's functions say nothing of a script.
CREATE VIEW _groups AS
SELECT stack_id, scope,
       CASE scope
         WHEN 1 THEN (SELECT file_id << 32 | coalesce(line, 0) FROM _script_frames WHERE script_frame_id = script_site_id)
         WHEN 2 THEN (SELECT file_id << 32 | function_id FROM _script_frames WHERE script_frame_id = script_site_id)
         ELSE (SELECT function_id FROM _frames WHERE frame_id = iif(scope = 3, site_frame_id, caller_frame_id))
       END AS id
FROM _stacks CROSS JOIN (SELECT 1 AS scope UNION SELECT 2 UNION SELECT 3 UNION SELECT 4)
WHERE (scope <= 2) = (script_site_id IS NOT NULL);

-- The rule above, applied to each stack (scope 0) and to each group: one row for each thing that
-- grows and each stack of it whose live bytes changed. A group must grow by 4 KiB.
CREATE VIEW _growing AS
WITH points AS MATERIALIZED (SELECT * FROM _series),
outlines AS MATERIALIZED (
  SELECT series_id, stack_id,
         sum(live_bytes * (step = 1)) AS first_bytes,
         sum(live_bytes * (step = 2)) AS second_bytes,
         sum(live_bytes * (step = middle)) AS middle_bytes,
         sum(live_bytes * (step = steps)) AS last_bytes
  FROM points CROSS JOIN _usage USING (snapshot_id)
  WHERE step IN (1, 2, middle, steps)
  GROUP BY series_id, stack_id
  HAVING min(first_bytes, second_bytes, middle_bytes) < last_bytes
      OR max(first_bytes, second_bytes, middle_bytes) > last_bytes
), parts AS MATERIALIZED (
  SELECT *, 0 AS scope, stack_id AS id FROM outlines WHERE last_bytes > middle_bytes
  UNION ALL
  SELECT outlines.*, scope, id FROM outlines CROSS JOIN _groups USING (stack_id)
), candidates AS MATERIALIZED (
  -- Few pass the tests that need only an outline, and only those are followed step by step.
  SELECT series_id, scope, id, sum(last_bytes - first_bytes) AS growth_bytes
  FROM parts
  GROUP BY series_id, scope, id
  HAVING sum(last_bytes - middle_bytes) > 0
     AND sum(last_bytes - middle_bytes) * 4 >= sum(last_bytes - second_bytes)
     AND growth_bytes >= iif(scope > 0 OR series_id IN (SELECT series_id FROM points WHERE label IS NULL), 4096, 1)
     AND 1.0 * growth_bytes * growth_bytes >= 9.0 * sum(last_bytes + first_bytes) * coalesce((
           SELECT (sample_rate - 1) * page_bytes FROM _snapshots JOIN _processes USING (process_id)
           WHERE snapshot_id = series_id), 0)
     AND (scope = 0 OR (count(*) > 1 AND id IS NOT NULL))
), followed AS MATERIALIZED (
  SELECT * FROM _groups WHERE id IN (SELECT id FROM candidates WHERE scope > 0)
), totals AS MATERIALIZED (
  SELECT snapshot_id, scope, id, sum(live_bytes) AS bytes
  FROM points CROSS JOIN _usage USING (snapshot_id) CROSS JOIN followed USING (stack_id)
  WHERE series_id IN (SELECT series_id FROM candidates WHERE scope > 0)
  GROUP BY snapshot_id, scope, id
), histories AS (
  SELECT series_id, scope, id, steps, growth_bytes, step,
         coalesce(totals.bytes, (SELECT live_bytes FROM _usage u WHERE scope = 0
                                 AND u.snapshot_id = points.snapshot_id AND u.stack_id = id), 0) AS bytes
  FROM candidates JOIN points USING (series_id) LEFT JOIN totals USING (snapshot_id, scope, id)
), moves AS (
  SELECT series_id, scope, id, steps, growth_bytes, step,
         max(0, coalesce(lag(bytes) OVER history, 0) - bytes) AS fall_bytes,
         coalesce(bytes > max(bytes) OVER (history ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW), 0)
           AS is_high
  FROM histories
  WINDOW history AS (PARTITION BY series_id, scope, id ORDER BY step)
), waits AS (
  SELECT *, step - lag(step) OVER (PARTITION BY series_id, scope, id, is_high ORDER BY step) AS wait
  FROM moves
), growing AS MATERIALIZED (
  SELECT series_id, scope, id
  FROM waits
  GROUP BY series_id, scope, id
  HAVING sum(is_high) >= iif(steps <= 4, 2, 3)
     AND steps - max(step * is_high) < max(wait * is_high) + steps / 10
     AND sum(fall_bytes) * 4 <= growth_bytes
)
SELECT parts.*, process_id, label, marks, late_marks
FROM parts CROSS JOIN growing USING (series_id, scope, id)
CROSS JOIN points ON snapshot_id = parts.series_id;
