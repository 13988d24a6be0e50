-- 1 for a request that only kept the cache alive.
ALTER TABLE requests ADD COLUMN is_ping INTEGER;
-- A JSON object with each remedy's part of `saved`.
ALTER TABLE requests ADD COLUMN remedies TEXT;

-- The watchers' shared margin and what they have learned, not part of the books.
CREATE TABLE memos (name TEXT PRIMARY KEY, memo TEXT NOT NULL) STRICT;
