-- The totals of snapshot ?1, and where its largest free region and its address space lie.
WITH gaps AS MATERIALIZED (
  SELECT address, size_bytes, usable_bytes
  FROM holes WHERE snapshot_id = ?1 AND scope = 'address_space'
)
SELECT exact, derived, virtual_bytes, private_bytes, resident_bytes, live_bytes,
       live_blocks, largest_free_bytes, free_bytes, largest_heap_hole_bytes,
       EXISTS (SELECT 1 FROM pinned WHERE snapshot_id = ?1) AS knows_pinned,
       (SELECT address FROM gaps ORDER BY usable_bytes DESC LIMIT 1) AS largest_free_address,
       (SELECT min(address) FROM gaps) AS space_start,
       (SELECT max(address + size_bytes) FROM gaps) AS space_end
FROM snapshots
WHERE snapshot_id = ?1;
