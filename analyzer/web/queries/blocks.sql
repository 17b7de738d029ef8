-- The blocks of snapshot ?1 that touch every ?3-th window of ?2 bytes.
SELECT address, size_bytes, usable_bytes - size_bytes AS slack_bytes, stack_id
FROM blocks
WHERE snapshot_id = ?1 AND (address / ?2 + ?3 - 1) / ?3 <= (address + usable_bytes) / ?2 / ?3
ORDER BY address;
