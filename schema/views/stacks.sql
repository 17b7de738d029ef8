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
  script_site,     -- the last two as FILE:LINE
  site_name        -- what reports call it and group by: as `handle (app.py:18)`, or else its function
) AS
-- Without a join, SQLite works out only the rows and columns that a query needs.
SELECT stack_id,
       (SELECT name FROM _frames JOIN _names ON name_id = function_id WHERE frame_id = site_frame_id),
       (SELECT name FROM _frames JOIN _names ON name_id = file_id WHERE frame_id = site_frame_id),
       (SELECT line FROM _frames WHERE frame_id = site_frame_id),
       (SELECT name FROM _frames JOIN _modules USING (module_id) WHERE frame_id = site_frame_id),
       (SELECT name FROM _frames JOIN _names ON name_id = function_id WHERE frame_id = caller_frame_id),
       (SELECT name FROM _script_frames f JOIN _names ON name_id = function_id WHERE f.script_frame_id = script_site_id),
       (SELECT name FROM _script_frames f JOIN _names ON name_id = file_id WHERE f.script_frame_id = script_site_id),
       (SELECT line FROM _script_frames f WHERE f.script_frame_id = script_site_id),
       (SELECT name || coalesce(':' || line, '') FROM _script_frames f JOIN _names ON name_id = file_id
        WHERE f.script_frame_id = script_site_id),
       (SELECT name FROM _names WHERE name_id = iif(script_site_id IS NULL,
          (SELECT function_id FROM _frames WHERE frame_id = site_frame_id),
          (SELECT label_id FROM _script_frames f WHERE f.script_frame_id = script_site_id)))
FROM _stacks;
