CREATE MATERIALIZED VIEW sales AS
SELECT o.*, product_id, coalesce(category, 'unlisted') AS category, quantity, amount
FROM stg_orders o JOIN stg_items USING (order_id) LEFT JOIN products USING (product_id)
WHERE state <> 'cancelled';

CREATE MATERIALIZED VIEW order_totals AS
SELECT order_id, customer_id, placed_on, state, sum(amount) AS total FROM sales GROUP BY ALL;

CREATE MATERIALIZED VIEW daily_revenue AS
SELECT placed_on AS day, count(*) AS orders, sum(total) AS revenue FROM order_totals GROUP BY day;

CREATE MATERIALIZED VIEW weekly_trend AS
SELECT day, sum(revenue) OVER (ORDER BY day RANGE INTERVAL 6 DAYS PRECEDING) AS last_7_days FROM daily_revenue;

CREATE MATERIALIZED VIEW category_revenue AS
SELECT category, sum(amount) AS revenue FROM sales GROUP BY ROLLUP (category);

CREATE MATERIALIZED VIEW top_products AS
SELECT product_id, sum(quantity) AS units FROM sales GROUP BY product_id ORDER BY units DESC, product_id LIMIT 3;

CREATE MATERIALIZED VIEW unsold_products AS
SELECT product_id, title FROM products ANTI JOIN sales USING (product_id);

CREATE MATERIALIZED VIEW customer_value AS
SELECT customer_id, country, min(placed_on) AS first_order, sum(total) AS spent
FROM order_totals JOIN stg_customers USING (customer_id) GROUP BY ALL;

CREATE MATERIALIZED VIEW country_revenue AS
SELECT country, count(*) AS customers, sum(spent) AS revenue FROM customer_value GROUP BY country;

CREATE MATERIALIZED VIEW open_orders AS
SELECT order_id, placed_on, total FROM order_totals WHERE state = 'placed';

CREATE MATERIALIZED VIEW lines_by_file AS
SELECT _file AS file, count(*) AS lines FROM items GROUP BY ALL;

SYNC summary FROM SELECT sum(revenue) AS revenue, max(day) AS latest_day FROM daily_revenue;
