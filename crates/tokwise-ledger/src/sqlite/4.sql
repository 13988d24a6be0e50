-- Who served the request: a name of the catalogue, or else a domain.
ALTER TABLE requests ADD COLUMN host TEXT;
-- 1 where `cost` is what the host says that it charged, and not a list price.
ALTER TABLE requests ADD COLUMN is_billed INTEGER;
