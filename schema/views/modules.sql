-- One row per executable or library that appears in a stack.
CREATE VIEW modules (
  module_id,     -- unique
  path,          -- where the process loaded it from
  name,          -- its file name, as in frames.module
  build_id,      -- in hexadecimal; NULL if it has none
  symbols,       -- the best found for it: no_file, exported, symbols or debug_info
  symbol_file,   -- the file that provided them
  rejected_file  -- a file passed over because its build id differs
) AS
SELECT module_id, path, name, build_id, symbols, symbol_file, rejected_file
FROM _modules;
