/// `deltaic demo`: two views follow a few changes to a million orders, checked against recomputation.
#include <array>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

constexpr const char* kTables = R"(
CREATE TABLE orders (order_id BIGINT PRIMARY KEY, product_id BIGINT, quantity INTEGER);
CREATE TABLE product (product_id BIGINT PRIMARY KEY, category VARCHAR, unit_price DECIMAL(10, 2));
INSERT INTO orders SELECT i, hash(i) % 10000, 1 + hash(i, 1) % 5 FROM range(1000000) t(i);
INSERT INTO product SELECT i, ['books', 'garden', 'kitchen', 'music', 'tools'][1 + i % 5], 1 + i % 997 / 10
FROM range(10000) t(i))";

constexpr const char* kPriced = R"(
  SELECT order_id, category, quantity * unit_price AS amount FROM orders JOIN product USING (product_id))";
constexpr const char* kRevenue = R"(
  SELECT category, count(*) AS orders, sum(amount) AS revenue FROM priced GROUP BY category)";

constexpr std::array kChanges = {
    "INSERT INTO orders VALUES (1000000, 42, 3)",
    "UPDATE product SET unit_price = 9.90 WHERE product_id = 7",
    "UPDATE product SET category = 'toys' WHERE product_id = 8",
    "DELETE FROM orders WHERE order_id IN (10, 20)",
};

/// Runs `work`, and returns the time that it took as text.
template <class Work>
std::string timed(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  std::ostringstream text;
  text << std::fixed << std::setprecision(1) << taken.count() << " ms";
  return text.str();
}

void show_change(Store& store, const char* change) {
  const auto before = std::to_string(store.version());
  std::cout << '\n' << change << ";\nREFRESH;\n\n";
  const auto write = timed([&] { store.sql(change); });
  const auto refresh = timed([&] { store.refresh(); });
  store
      .sql("SELECT * EXCLUDE (_version) FROM changes('revenue', since := " + before +
           ") ORDER BY category, _weight")
      .write(std::cout, Format::kTable);

  const auto from_scratch = std::string("WITH priced AS (").append(kPriced).append(")").append(kRevenue);
  std::optional<Result> expected;
  const auto recompute = timed([&] { expected = store.sql(from_scratch + " ORDER BY category"); });
  if (expected->fetchall() != store.sql("FROM revenue ORDER BY category").fetchall()) {
    throw Error("the materialized view revenue differs from its recomputation");
  }
  std::cout << "Write " << write << ", refresh " << refresh << ". Recomputing gives the same rows in "
            << recompute << ".\n"
            << std::flush;
}

}  // namespace

void demo() {
  auto store = Store::temporary();
  std::cout << "Loading 1,000,000 orders and 10,000 products into a temporary store ... " << std::flush;
  std::cout << timed([&] { store.sql(kTables); }) << "\n\n";

  const auto views = std::string("CREATE MATERIALIZED VIEW priced AS")
                         .append(kPriced)
                         .append(";\nCREATE MATERIALIZED VIEW revenue AS")
                         .append(kRevenue);
  std::cout << views << ";\n\n" << std::flush;
  const auto build = timed([&] { store.sql(views); });
  store.sql("FROM revenue ORDER BY category").write(std::cout, Format::kTable);
  std::cout << "Built in " << build
            << ". Below, a row that left revenue has weight -1, and one that came has +1.\n";

  for (const auto* change : kChanges) show_change(store, change);
  std::cout << "\nFor this pipeline as files to edit, run: deltaic demo FOLDER\n";
}

}  // namespace deltaic::cli
