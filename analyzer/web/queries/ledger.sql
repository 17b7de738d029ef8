-- Where the resident bytes of snapshot ?1 are.
SELECT category, bytes FROM ledger WHERE snapshot_id = ?1;
