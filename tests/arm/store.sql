-- Text with high bytes, negative numbers and floats, where the two processors could differ: in the sign of a
-- char, the width of a long double, and fused arithmetic. The table is large enough for column files.
CREATE MACRO rows_from(first, count) AS TABLE
  SELECT i AS id, 'näme ' || chr(233 + i::INT % 500) || i % 997 AS name, (i % 255 - 127)::TINYINT AS tiny,
         (i % 9973 / 100 - 40)::DECIMAL(9, 2) AS price, i / 7 - 1000 AS ratio, i::HUGEINT * 9223372036854775807 AS huge,
         TIMESTAMP '2026-01-01' + to_seconds(i) AS moment, encode('é' || i) AS bytes,
         CASE WHEN i % 5 > 0 THEN {'tags': ['ü', name], 'even': i % 2 = 0} END AS nested
  FROM range(first, first + count) AS numbers(i);
CREATE TABLE items AS FROM rows_from(0, 100000);
ALTER TABLE items ADD PRIMARY KEY (id);
CREATE INDEX by_name ON items (name);
CREATE MATERIALIZED VIEW sums WITH (p = 1) AS
  SELECT tiny, count(DISTINCT name) AS names, min(name) AS first, sum(price) AS price, sum(huge) AS huge, sum(ratio) AS ratio,
         avg(ratio) AS mean, stddev(ratio) AS spread
  FROM items GROUP BY tiny;
CREATE MATERIALIZED VIEW pairs WITH (p = 1) AS
  SELECT a.name, count(*) AS n FROM items a JOIN items b ON b.id = a.id + a.tiny GROUP BY a.name;
CREATE MATERIALIZED VIEW best WITH (p = 1) AS SELECT id, name, nested FROM items ORDER BY name DESC, ratio LIMIT 50;
CREATE MATERIALIZED VIEW running WITH (p = 1) AS
  SELECT id, sum(price) OVER (PARTITION BY name ORDER BY moment) AS so_far FROM items WHERE tiny < -100;
