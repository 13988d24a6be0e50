-- The client's own id for the conversation, where it sent one.
ALTER TABLE requests ADD COLUMN session TEXT;
