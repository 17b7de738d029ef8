-- One row per frame of Python, Ruby, PHP or Perl in a stack. As with `frames`, filter or join
-- by stack_id where you can.
CREATE VIEW script_frames (
  stack_id,     -- stacks.stack_id
  depth,        -- 0 is the innermost
  language,     -- python, ruby, php or perl
  function,     -- as the language's own tracebacks name it
  file,         -- as the interpreter knows it
  line,         -- NULL if unknown
  native_depth, -- frames.depth of the evaluator's call that runs it; NULL if none was found
  role          -- whose code it is: program, package or standard_library
) AS
SELECT s.stack_id, item.key,
       (SELECT name FROM _names WHERE name_id = f.language_id),
       (SELECT name FROM _names WHERE name_id = f.function_id),
       (SELECT name FROM _names WHERE name_id = f.file_id),
       f.line, (SELECT value FROM json_each(s.evaluator_depths) WHERE key = f.level),
       (SELECT name FROM _names WHERE name_id = f.role_id)
FROM _stacks s
CROSS JOIN json_each((
  WITH RECURSIVE walk (id) AS (
    SELECT s.script_frame_id WHERE s.script_frame_id IS NOT NULL
    UNION ALL
    SELECT parent_id FROM walk JOIN _script_frames ON script_frame_id = id WHERE parent_id < id
  )
  SELECT '[' || group_concat(id) || ']' FROM walk
)) item
CROSS JOIN _script_frames f ON f.script_frame_id = item.value;
