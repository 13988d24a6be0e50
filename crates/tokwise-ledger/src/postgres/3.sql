-- 1 for a request that only kept the cache alive.
ALTER TABLE tokwise_requests ADD COLUMN is_ping bigint;
-- A JSON object with each remedy's part of `saved`.
ALTER TABLE tokwise_requests ADD COLUMN remedies jsonb;

-- The proxies' shared margin and what they have learned, not part of the books.
CREATE TABLE tokwise_memos (name text COLLATE "C" PRIMARY KEY, memo text);
