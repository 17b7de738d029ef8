-- What each stack pins at snapshot ?1, in every ?2 bytes of address space.
SELECT address / ?2 * ?2 AS address, stack_id, sum(pinned_bytes) AS pinned_bytes
FROM page_pins
WHERE snapshot_id = ?1 AND pinned_bytes > 0
GROUP BY 1, 2
ORDER BY 1, 2;
