-- Each day's file has the orders whose state changed. The file with the last name wins.
CREATE SOURCE orders FROM 'inbox/orders/' WITH (key = 'order_id', on_replace = 'replace');

-- A day's lines are sent once, but may be corrected.
CREATE SOURCE items FROM 'inbox/items/' WITH (on_replace = 'replace');

-- Two systems send customers, so a column decides which record is the latest.
CREATE SOURCE customers FROM 'inbox/customers/' WITH (key = 'customer_id', order_by = 'updated_at');

-- The whole catalog, which is edited in place.
CREATE SOURCE products FROM 'inbox/products.csv' WITH (mode = 'mirror');
