CREATE VIEW stg_orders AS
SELECT order_id, customer_id, placed_on, lower(state) AS state FROM orders;

CREATE VIEW stg_items AS
SELECT order_id, product_id, quantity, (quantity * unit_price)::DECIMAL(12, 2) AS amount FROM items;

CREATE VIEW stg_customers AS
SELECT customer_id, name, upper(country) AS country FROM customers;
