-- Times are milliseconds since 1970. Money is in billionths of a US dollar. Null is unknown.
CREATE TABLE calls (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    at INTEGER NOT NULL,
    labels TEXT,
    tokenizer TEXT NOT NULL,
    source TEXT NOT NULL,
    tool TEXT NOT NULL,
    baseline TEXT NOT NULL,
    before_tokens INTEGER NOT NULL,
    after_tokens INTEGER NOT NULL
) STRICT;
CREATE INDEX calls_by_time ON calls (at);

CREATE TABLE requests (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    at INTEGER NOT NULL,
    labels TEXT,
    tokenizer TEXT NOT NULL,
    api TEXT NOT NULL,
    model TEXT NOT NULL,
    conversation TEXT NOT NULL,
    miss_cause TEXT,
    input_tokens INTEGER,
    cache_read_tokens INTEGER,
    cache_write_tokens INTEGER,
    output_tokens INTEGER,
    reasoning_tokens INTEGER,
    cost INTEGER,
    cleared_results INTEGER,
    saved_tokens INTEGER,
    saved INTEGER,
    miss_tokens INTEGER,
    miss_cost INTEGER
) STRICT;

CREATE TRIGGER calls_stay BEFORE UPDATE ON calls BEGIN SELECT RAISE(ABORT, 'entries are append-only'); END;
CREATE TRIGGER calls_remain BEFORE DELETE ON calls BEGIN SELECT RAISE(ABORT, 'entries are append-only'); END;
CREATE TRIGGER requests_stay BEFORE UPDATE ON requests BEGIN SELECT RAISE(ABORT, 'entries are append-only'); END;
CREATE TRIGGER requests_remain BEFORE DELETE ON requests BEGIN SELECT RAISE(ABORT, 'entries are append-only'); END;

-- The proxy's memory, not part of the books.
CREATE TABLE conversations (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    head INTEGER NOT NULL UNIQUE,
    tail INTEGER NOT NULL,
    root INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX conversations_by_tail ON conversations (tail);
CREATE INDEX conversations_by_root ON conversations (root);
