CREATE TEST positive_quantities ON stg_items CHECK (quantity > 0);
CREATE TEST known_states ON stg_orders CHECK (state IN ('placed', 'shipped', 'cancelled'));
CREATE TEST unique_products ON products UNIQUE (product_id);

-- A customer's record may come after their first order.
CREATE TEST known_customers WITH (severity = 'warn')
ON stg_orders FOREIGN KEY (customer_id) REFERENCES stg_customers (customer_id);
