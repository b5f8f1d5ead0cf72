-- Replaced whole whenever it changes.
CREATE SINK revenue_file FROM daily_revenue TO 'exports/daily_revenue.parquet';

-- Grows by each change, with _weight 1 for a new row and -1 for one that no longer holds.
CREATE SINK order_changes FROM order_totals TO 'exports/orders/' WITH (partition_by = 'placed_on');
