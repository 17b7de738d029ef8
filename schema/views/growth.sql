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
WITH numbered AS (
  SELECT snapshot_id, process_id, label, kind,
         first_value(snapshot_id) OVER series AS series_id,
         row_number() OVER series - 1 AS position,
         count(*) OVER (PARTITION BY process_id, kind, label) AS marks
  FROM snapshots
  WHERE kind IN ('mark', 'periodic')
  WINDOW series AS (PARTITION BY process_id, kind, label ORDER BY snapshot_id)
), points AS MATERIALIZED (
  SELECT snapshot_id, process_id, label, series_id, position, marks,
         min(marks, 16) AS steps, position * (min(marks, 16) - 1) / (marks - 1) + 1 AS step
  FROM numbered
  WHERE iif(kind = 'mark', marks >= 3, marks >= 4 AND process_id NOT IN (
          SELECT process_id FROM numbered WHERE kind = 'mark' AND marks >= 3))
    AND (position = 0 OR position * 15 / (marks - 1) > (position - 1) * 15 / (marks - 1))
), outlines AS MATERIALIZED (
  SELECT series_id, stack_id, process_id, label, marks, steps,
         sum(live_bytes * (step = 1)) AS first_bytes,
         sum(live_bytes * (step = 2)) AS second_bytes,
         sum(live_bytes * (step = (steps + 1) / 2)) AS middle_bytes,
         sum(live_bytes * (step = steps)) AS last_bytes,
         max(live_bytes) AS peak_bytes
  FROM points CROSS JOIN site_usage USING (snapshot_id)
  GROUP BY series_id, stack_id
), candidates AS (
  -- Few stacks pass the tests that need only an outline, and only those are followed step by step.
  SELECT o.series_id, o.stack_id, o.steps, o.last_bytes - o.first_bytes AS growth_bytes, p.step,
         coalesce((SELECT live_bytes FROM site_usage u
                   WHERE u.snapshot_id = p.snapshot_id AND u.stack_id = o.stack_id), 0) AS bytes
  FROM outlines o JOIN points p USING (series_id)
  WHERE last_bytes > middle_bytes
    AND (last_bytes - middle_bytes) * 4 >= last_bytes - second_bytes
    AND last_bytes - first_bytes >= iif(o.label IS NULL, 4096, 1)
), moves AS (
  SELECT series_id, stack_id, steps, growth_bytes, step,
         max(0, coalesce(lag(bytes) OVER history, 0) - bytes) AS fall_bytes,
         coalesce(bytes > max(bytes) OVER (history ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW), 0)
           AS is_high
  FROM candidates
  WINDOW history AS (PARTITION BY series_id, stack_id ORDER BY step)
), waits AS (
  SELECT *, step - lag(step) OVER (PARTITION BY series_id, stack_id, is_high ORDER BY step) AS wait
  FROM moves
), growing AS MATERIALIZED (
  SELECT series_id, stack_id
  FROM waits
  GROUP BY series_id, stack_id
  HAVING sum(is_high) >= iif(steps <= 4, 2, 3)
     AND steps - max(step * is_high) < max(wait * is_high) + steps / 10
     AND sum(fall_bytes) * 4 <= growth_bytes
)
SELECT o.process_id, o.stack_id, o.label,
       (SELECT function FROM stacks WHERE stacks.stack_id = o.stack_id),
       (last_bytes - middle_bytes) / (o.marks - 1 - middle.position),
       CASE WHEN growing.stack_id IS NOT NULL THEN 'growing'
            WHEN last_bytes * 2 < peak_bytes THEN 'released'
            ELSE 'plateau' END,
       o.marks, first_bytes, last_bytes, peak_bytes
FROM outlines o
JOIN points middle ON middle.series_id = o.series_id AND middle.step = (o.steps + 1) / 2
LEFT JOIN growing ON growing.series_id = o.series_id AND growing.stack_id = o.stack_id;
