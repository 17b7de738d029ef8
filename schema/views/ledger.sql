-- Where the resident bytes are: one row per snapshot and category, summing to
-- snapshots.resident_bytes. In heaps: `live` (as requested), `padding` (rounding and headers),
-- `pinned` (free, on a page with a live block) and `releasable` (pages with none). Elsewhere:
-- `mapped` (anonymous memory in which no block is visible), `static` (modules' writable data),
-- `stack`, `file`, `shared`, and `other` (the allocator's tables, the kernel's pages, and whatever
-- could not be placed).
CREATE VIEW ledger (
  snapshot_id, -- snapshots.snapshot_id
  category,    -- live, padding, pinned, releasable, mapped, static, stack, file, shared or other
  bytes        -- resident bytes
) AS
SELECT snapshot_id, category, bytes
FROM _ledger;
