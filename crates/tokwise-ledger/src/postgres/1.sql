-- Times are milliseconds since 1970. Money is in billionths of a US dollar. Null is unknown.
CREATE TABLE tokwise_calls (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" PRIMARY KEY,
    at bigint NOT NULL,
    labels jsonb,
    tokenizer text NOT NULL,
    source text COLLATE "C" NOT NULL,
    tool text NOT NULL,
    baseline text NOT NULL,
    before_tokens bigint NOT NULL,
    after_tokens bigint NOT NULL
);
CREATE INDEX ON tokwise_calls (source, at, seq);

CREATE TABLE tokwise_requests (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    id text COLLATE "C" PRIMARY KEY,
    at bigint NOT NULL,
    labels jsonb,
    tokenizer text NOT NULL,
    api text NOT NULL,
    model text NOT NULL,
    conversation text NOT NULL,
    miss_cause text,
    input_tokens bigint,
    cache_read_tokens bigint,
    cache_write_tokens bigint,
    output_tokens bigint,
    reasoning_tokens bigint,
    cost bigint,
    cleared_results bigint,
    saved_tokens bigint,
    saved bigint,
    miss_tokens bigint,
    miss_cost bigint
);
CREATE INDEX ON tokwise_requests USING brin (at);
-- Without this the planner takes each row for a group of its own, and sorts them all.
CREATE STATISTICS tokwise_requests_by_quarter_hour ON (at / 900000) FROM tokwise_requests;

CREATE FUNCTION tokwise_append_only() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN RAISE EXCEPTION 'entries are append-only'; END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON tokwise_calls EXECUTE FUNCTION tokwise_append_only();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON tokwise_requests EXECUTE FUNCTION tokwise_append_only();

-- The proxies' shared memory, not part of the books.
CREATE TABLE tokwise_conversations (
    head bigint PRIMARY KEY,
    tail bigint NOT NULL,
    root bigint NOT NULL,
    written timestamptz NOT NULL DEFAULT clock_timestamp(),
    record text NOT NULL
);
CREATE INDEX ON tokwise_conversations (tail, written);
CREATE INDEX ON tokwise_conversations (root, written);
CREATE INDEX ON tokwise_conversations (written);
