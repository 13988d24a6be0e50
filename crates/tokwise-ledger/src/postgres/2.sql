-- The client's own id for the conversation, where it sent one.
ALTER TABLE tokwise_requests ADD COLUMN session text;
