-- One row per call stack, with the frame that other views call `function`: the innermost one
-- outside the allocator, libc, the C++ and Rust standard libraries and known wrappers, unless
-- nothing else remains. Calls whose stack could not be captured share one stack, which has no
-- frames. Its script site is the innermost script frame outside the language's standard library
-- and installed packages, unless nothing else remains.
CREATE VIEW stacks (
  stack_id,        -- unique; processes may share a stack
  function,        -- that frame's function
  file,            -- its source file
  line,            -- its line
  module,          -- the file name of its executable or library
  caller,          -- the program's next function outwards, by preference one that has a name
  script_function, -- the script site's function; NULL without script frames
  script_file,     -- its file
  script_line,     -- its line
  script_site      -- the last two as FILE:LINE, to group by
) AS
SELECT s.stack_id,
       (SELECT name FROM _names WHERE name_id = f.function_id),
       (SELECT name FROM _names WHERE name_id = f.file_id),
       f.line,
       (SELECT name FROM _modules WHERE module_id = f.module_id),
       (SELECT name FROM _frames c JOIN _names ON name_id = c.function_id
        WHERE c.frame_id = s.caller_frame_id),
       (SELECT name FROM _names WHERE name_id = script.function_id),
       (SELECT name FROM _names WHERE name_id = script.file_id),
       script.line,
       (SELECT name || coalesce(':' || script.line, '') FROM _names WHERE name_id = script.file_id)
FROM _stacks s LEFT JOIN _frames f ON f.frame_id = s.site_frame_id
LEFT JOIN _script_frames script ON script.script_frame_id = s.script_site_id;
