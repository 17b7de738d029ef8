-- For stack_reader.c, which alone outside the store reads private tables.

-- name: part
SELECT site_frame_id, first_id, first_start, next_id, next_start, frame_ids, script_frame_id, script_site_id,
  evaluator_depths
FROM _stacks WHERE stack_id = :id

-- name: site
SELECT site_frame_id, caller_frame_id, script_site_id FROM _stacks WHERE stack_id = :id

-- name: frame
SELECT (SELECT name FROM _names WHERE name_id = function_id), (SELECT name FROM _names WHERE name_id = symbol_id),
  (SELECT name FROM _names WHERE name_id = file_id), (SELECT name FROM _names WHERE name_id = role_id),
  path, line, module_id, module_offset, inlined, named
FROM _frames LEFT JOIN _modules USING (module_id) WHERE frame_id = :id

-- name: script_frame
SELECT (SELECT name FROM _names WHERE name_id = function_id), (SELECT name FROM _names WHERE name_id = language_id),
  (SELECT name FROM _names WHERE name_id = file_id), (SELECT name FROM _names WHERE name_id = role_id),
  line, parent_id, level, (SELECT name FROM _names WHERE name_id = label_id)
FROM _script_frames WHERE script_frame_id = :id
