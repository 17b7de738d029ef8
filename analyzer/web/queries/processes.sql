-- The processes that the chooser lists: the opening one (?1) and the ?2 largest.
SELECT process_id, pid, substr(command, 1, 200) AS command, arch, page_bytes, allocator,
       exit_status, ended_by, blocks_visible, inspected, started_ns, ended_ns,
       peak_resident_bytes
FROM processes
ORDER BY process_id = ?1 DESC, peak_resident_bytes DESC, process_id
LIMIT ?2;
