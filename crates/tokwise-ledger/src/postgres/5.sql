-- What a budget counts for the part of the cost that is unknown. It enters no total.
ALTER TABLE tokwise_requests ADD COLUMN assumed_cost bigint;
-- A random name for the process that booked it, where that keeps a budget and counts its own requests itself.
ALTER TABLE tokwise_requests ADD COLUMN booked_by text;
