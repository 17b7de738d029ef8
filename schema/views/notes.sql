-- What the recorder could not do, in words for the user: one row per remark.
CREATE VIEW notes (
  process_id, -- processes.process_id; NULL if it concerns the whole recording
  kind,       -- degraded, lost_events, untraced, untraced_root or other
  text        -- a sentence
) AS
SELECT process_id, kind, text
FROM _notes;
