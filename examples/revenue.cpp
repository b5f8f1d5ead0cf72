#include <iostream>

#include <deltaic/deltaic.hpp>

int main() {
  auto store = deltaic::Store::temporary();  // or deltaic::Store::open("shop.deltaic")
  store.sql(R"(
    CREATE TABLE orders (order_id BIGINT PRIMARY KEY, category VARCHAR, amount DECIMAL(10, 2));
    CREATE MATERIALIZED VIEW revenue AS SELECT category, sum(amount) AS total FROM orders GROUP BY ALL)");

  store.sql("INSERT INTO orders VALUES (1, ?, 12), (2, 'books', 24)", {.params = {"books"}});
  for (const auto& report : store.refresh()) {
    std::cout << report.name << ": " << deltaic::to_string(report.strategy) << '\n';
  }
  store.sql("FROM revenue").write(std::cout, deltaic::Format::kCsv);
}
