-- Who served the request: a name of the catalogue, or else a domain.
ALTER TABLE tokwise_requests ADD COLUMN host text;
-- 1 where `cost` is what the host says that it charged, and not a list price.
ALTER TABLE tokwise_requests ADD COLUMN is_billed bigint;
