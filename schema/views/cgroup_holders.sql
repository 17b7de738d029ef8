-- The processes and files that hold most of the cgroup's charge: up to five rows per sample and category.
CREATE VIEW cgroup_holders (
  time_ns,       -- cgroup_timeline.time_ns
  category,      -- traced, untraced or tmpfs
  name,          -- what ps calls these processes; a file's path; or, ending in a slash, a folder of small files
  count,         -- how many processes or files that is
  bytes,         -- what they hold together
  largest_bytes, -- what the largest of them holds
  pid            -- the largest process, or one that keeps a deleted file open; otherwise NULL
) AS
SELECT time_ns, category, name, count, bytes, largest_bytes, pid
FROM _cgroup_holders;
