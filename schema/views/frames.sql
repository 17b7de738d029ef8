-- One row per frame of a stack, inlined ones too. A stack starts at the caller of the intercepted
-- function and keeps wrappers. Frames are unpacked on demand, so filter or join by stack_id where
-- you can, and group `blocks` or `allocations` by stack_id before joining them to it.
CREATE VIEW frames (
  stack_id,      -- stacks.stack_id
  depth,         -- 0 is the innermost
  function,      -- demangled; module+0xOFFSET where no symbol covers the address
  file,          -- the source file; NULL without debug information
  line,          -- the line of the call
  inlined,       -- 1 if it was inlined into the next frame
  module,        -- the file name of its executable or library; NULL for generated code
  module_offset, -- the return address, in the module's own ELF addresses
  build_id,      -- the module's, in hexadecimal
  role,          -- whose code it is: program, allocator, libc, loader, standard_library or wrapper
  named,         -- 0 where `function` is only an address
  module_id,     -- modules.module_id
  symbol         -- its name as the linker spells it, mangled; NULL if unknown
) AS
SELECT s.stack_id, item.key,
       (SELECT name FROM _names WHERE name_id = f.function_id),
       (SELECT name FROM _names WHERE name_id = f.file_id),
       f.line, f.inlined,
       (SELECT name FROM _modules WHERE module_id = f.module_id),
       f.module_offset,
       (SELECT build_id FROM _modules WHERE module_id = f.module_id),
       (SELECT name FROM _names WHERE name_id = f.role_id),
       f.named, f.module_id,
       (SELECT name FROM _names WHERE name_id = f.symbol_id)
FROM _stacks s
CROSS JOIN json_each((
  WITH RECURSIVE walk (ids, next_id, next_start) AS (
    SELECT '', s.first_id, s.first_start
    UNION ALL
    SELECT walk.ids || substr(part.frame_ids, walk.next_start), part.next_id, part.next_start
    FROM walk JOIN _stacks part ON part.stack_id = walk.next_id
  )
  SELECT '[' || substr(ids, 2) || ']' FROM walk WHERE next_id IS NULL
)) item
CROSS JOIN _frames f ON f.frame_id = item.value;
