-- Upgrades the tables of format 2 to format 3, in which a partition may have cold hosts.

-- A node that was only silent must not come back and write under its old number.
SELECT evict(id) FROM nodes WHERE NOT evicted;

-- A node of format 2 would take no notice of what waits for cold hosts, so it may not join.
ALTER TABLE nodes ADD CONSTRAINT current_format CHECK (evicted OR format >= 3);

UPDATE meta SET format = 3;
