INSERT INTO items FROM rows_from(1000000 * (SELECT max(version) FROM deltaic_objects()), 3000);
DELETE FROM items WHERE id IN (SELECT id FROM best LIMIT 10);
UPDATE items SET price = -price, name = name || 'ß' WHERE id % 101 = 0;
REFRESH;
SELECT error(name || ' was rebuilt') FROM deltaic_history() WHERE strategy <> 'incremental' AND reason <> 'it was created';
