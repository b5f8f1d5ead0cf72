#include <iostream>

#include <deltaic/deltaic.hpp>

int main() {
  auto store = deltaic::Store::temporary();
  const auto orders = store.sql("FROM (VALUES (1, 7, 1), (2, 7, 2)) t(order_id, product_id, quantity)");
  const auto catalog = store.sql("SELECT 7 AS product_id, 'books' AS category, 12.00 AS unit_price");
  store.append_table("orders", orders.arrow(), {.pk = {"order_id"}});
  store.merge_table("product", catalog.arrow(), {.pk = {"product_id"}});

  store.trickle("orders")
      .alias("o")
      .join(store.trickle("product").alias("p"), {"product_id"})
      .mutate({{"amount", "o.quantity * p.unit_price"}})
      .aggregate({"category"}, {{"total", deltaic::agg::sum("amount")}})
      .merge("revenue");
  store.sql("FROM revenue").write(std::cout, deltaic::Format::kCsv);
}
