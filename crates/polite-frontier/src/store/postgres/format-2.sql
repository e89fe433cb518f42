-- Upgrades the tables of format 1 to format 2. A new crawl is made in format 1 and then upgraded.
--
-- Records say which format wrote them, so none is rewritten here.

-- A node that was only silent must not come back and write under its old number.
SELECT evict(id) FROM nodes WHERE NOT evicted;

-- It has no default, so a node of format 1, which does not name it, cannot join.
ALTER TABLE nodes ADD COLUMN format integer NOT NULL DEFAULT 1;
ALTER TABLE nodes ALTER COLUMN format DROP DEFAULT;

UPDATE meta SET format = 2;
