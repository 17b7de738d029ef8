-- Where the resident bytes are: one row per snapshot and category, summing to
-- snapshots.resident_bytes. In heaps: `live` (as requested), `padding` (rounding and headers),
-- `pinned` (free, on a page with a live block), `releasable` (wholly free pages) and `cached` (pages
-- with no live block that threads' caches keep from a trim; only with a row in malloc_state or
-- slab_state). With the latter, all free pages of a slab that has a live block are `pinned`.
-- Elsewhere: `mapped` (anonymous memory in which no block is visible), `static` (modules' writable
-- data), `stack`, `file`, `shared`, `other` (the allocator's tables and the kernel's pages), and
-- `unknown` (of which the trace cannot say what it holds).
CREATE VIEW ledger (
  snapshot_id, -- snapshots.snapshot_id
  category,    -- one of the above
  bytes,       -- resident bytes
  error_bytes  -- how far off a sample may be; else 0
) AS
SELECT snapshot_id, category, bytes, coalesce(error_bytes, 0)
FROM _ledger;
