/// `deltaic demo FOLDER`: the demo's pipeline in both languages, with sample data.
#include <fstream>
#include <iostream>
#include <sstream>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

constexpr const char* kSqlPipeline =
    R"(-- Run with `deltaic run pipeline.sql`. Then edit a price in catalog.csv, or add to orders.csv, and run it again.
CREATE TABLE orders (order_id BIGINT PRIMARY KEY, product_id BIGINT, quantity BIGINT);
CREATE TABLE product (product_id BIGINT PRIMARY KEY, category VARCHAR, unit_price DECIMAL(10, 2));

INSERT OR IGNORE INTO orders FROM 'orders.csv';
SYNC product FROM SELECT * FROM 'catalog.csv';  -- only the difference is stored

CREATE MATERIALIZED VIEW priced AS
SELECT order_id, category, quantity * unit_price AS amount FROM orders JOIN product USING (product_id);

CREATE MATERIALIZED VIEW revenue AS
SELECT category, count(*) AS orders, sum(amount) AS revenue FROM priced GROUP BY category;
)";

constexpr const char* kPythonPipeline =
    R"py("""Run with `deltaic run pipeline.py`. Then edit a price in catalog.csv, or add to orders.csv, and run it again."""

from pathlib import Path

from deltaic import agg, step

HERE = Path(__file__).parent


@step
def orders(run):
    rows = run.sql("FROM read_csv(?)", [str(HERE / "orders.csv")])
    run.append_table("orders", rows, pk="order_id")  # rows that are stored already are skipped


@step
def catalog(run):
    rows = run.sql("FROM read_csv(?, types = {unit_price: 'DECIMAL(10, 2)'})", [str(HERE / "catalog.csv")])
    if not run.merge_table("product", rows, pk="product_id"):  # only the difference is stored
        run.skip()


@step
def priced(run):
    (
        run.trickle("orders").alias("o")
        .join(run.trickle("product").alias("p"), on="product_id")
        .select("o.order_id, p.category, o.quantity * p.unit_price AS amount")
        .merge("priced", pk="order_id")
    )


@step
def revenue(run):
    run.trickle("priced").aggregate(by="category", orders=agg.count(), revenue=agg.sum("amount")).merge("revenue")
)py";

constexpr const char* kOrders =
    "SELECT i AS order_id, 1 + hash(i) % 50 AS product_id, 1 + hash(i, 1) % 5 AS quantity FROM range(1, "
    "1001) t(i)";
constexpr const char* kCatalog =
    "SELECT i AS product_id, ['books', 'garden', 'kitchen', 'music', 'tools'][1 + i % 5] AS category,"
    " (1 + i * 37 % 997 / 10)::DECIMAL(10, 2) AS unit_price FROM range(1, 51) t(i)";

std::string as_csv(const char* sql) {
  std::ostringstream text;
  query({.sql = sql}).write(text, Format::kCsv);
  return std::move(text).str();
}

}  // namespace

void write_demo(const std::filesystem::path& folder) {
  const std::map<std::string, std::string> files{{"pipeline.sql", kSqlPipeline},
                                                 {"pipeline.py", kPythonPipeline},
                                                 {"orders.csv", as_csv(kOrders)},
                                                 {"catalog.csv", as_csv(kCatalog)}};
  for (const auto& [name, text] : files) {
    if (exists(folder / name))
      throw InputError((folder / name).string() + " exists already; name another folder");
  }
  create_directories(folder);
  for (const auto& [name, text] : files) {
    if (!(std::ofstream(folder / name) << text << std::flush))
      throw Error("cannot write " + (folder / name).string());
  }
  std::cout << "Wrote a pipeline and its sample data to " << folder << ". In that folder, try:\n\n"
            << "  deltaic run pipeline.sql        # or pipeline.py\n"
            << "  deltaic sql \"FROM revenue\"\n";
}

}  // namespace deltaic::cli
