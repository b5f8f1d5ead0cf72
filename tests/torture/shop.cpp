#include "shop.hpp"

#include <algorithm>
#include <fstream>
#include <iostream>

namespace deltaic::torture {
namespace {

constexpr const char* kPlaced = "SELECT id, region, note FROM orders JOIN shops USING (shop)";
constexpr const char* kRevenue =
    "SELECT shop, sum(amount) AS total, max(amount) AS top FROM orders GROUP BY shop";
constexpr const char* kMinutes =
    "SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS minute, count(*) AS n FROM clicks GROUP BY ALL";

}  // namespace

std::uint64_t knob(const std::string& name, std::uint64_t short_form) {
  const char* value = std::getenv(("TORTURE_" + name).c_str());
  return value != nullptr ? std::stoull(value) : short_form;
}

std::mt19937_64 seeded_random() {
  std::cout << "TORTURE_SEED=" << knob("SEED", 1) << ": ";
  return std::mt19937_64(knob("SEED", 1));
}

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

std::int64_t number(Store& store, const std::string& query) {
  return std::get<std::int64_t>(store.sql("SELECT coalesce((" + query + "), 0)::BIGINT").fetchall()[0][0]);
}

Scratch::Scratch() {
  std::string name =
      std::filesystem::canonical(std::filesystem::temp_directory_path()) / "deltaic-torture-XXXXXX";
  require(mkdtemp(name.data()) != nullptr, "cannot create " + name);
  folder = name;
}

std::string digest(Store& store, const std::string& relation) {
  return std::get<std::string>(
      store.sql("SELECT concat(count(*), ' rows, hash ', sum(hash(r))) FROM (FROM " + relation + ") r")
          .fetchall()[0][0]);
}

Digests digests(Store& store) {
  Digests all;
  for (const auto& row :
       store.sql("SELECT name FROM deltaic_objects() WHERE kind <> 'sink' AND name NOT LIKE '_chains.%'")
           .fetchall())
    all[std::get<std::string>(row[0])] = digest(store, std::get<std::string>(row[0]));
  return all;
}

Shop::Shop() {
  write_tree(root(), {{"out", std::nullopt}});
  add_clicks(0, 10);
  Store store = open();
  store.sql(R"(CREATE TABLE shops (shop INTEGER PRIMARY KEY, region INTEGER);
               INSERT INTO shops SELECT i, i % 3 FROM range(7) t(i);
               CREATE TABLE orders (id BIGINT PRIMARY KEY, shop INTEGER, amount BIGINT, note VARCHAR);)" +
            add_orders(0, 300) + "; UPDATE orders SET amount = amount + 1; CALL compact();" +
            add_orders(300, 100));
  store.sql("CREATE SOURCE clicks (ts TIMESTAMP) FROM '" + (scratch_.folder / "clicks.csv").string() +
            "' WITH (event_time = 'ts')");
  store.sql(std::string("CREATE MATERIALIZED VIEW placed WITH (p = 1) AS ") + kPlaced +
            "; CREATE MATERIALIZED VIEW revenue WITH (p = 1) AS " + kRevenue +
            "; CREATE CONTINUOUS TABLE minutes AS " + kMinutes);
  store.sql("CREATE SINK revenue_log FROM revenue TO '" + (root() / "out/revenue.csv").string() +
            "'; REFRESH");
  store.sql("CREATE SINK minute_log FROM minutes TO '" + (root() / "out/minutes.ndjson").string() + "'");
  store.close();
  add_clicks(10, 10);
  files_ = read_tree(root());
}

void Shop::add_clicks(int first, int count) const {
  std::ofstream out(scratch_.folder / "clicks.csv", std::ios::app);
  if (first == 0) out << "ts\n";
  for (int i = first; i < first + count; ++i) out << "2026-01-01 09:" << 10 + i / 2 << ":00\n";
}

std::map<std::string, std::vector<std::string>> Shop::delivered() const {
  std::map<std::string, std::vector<std::string>> sinks;
  for (const auto& entry : std::filesystem::directory_iterator(root() / "out")) {
    auto& lines = sinks[entry.path().filename()];
    std::ifstream in(entry.path());
    for (std::string line; std::getline(in, line);) lines.push_back(line);
    std::ranges::sort(lines);
  }
  return sinks;
}

std::string Shop::add_orders(int first, int count) {
  return "INSERT INTO orders SELECT i, i % 7, i * 3, repeat(md5(i::VARCHAR), 62) FROM range(" +
         std::to_string(first) + ", " + std::to_string(first + count) + ") t(i)";
}

void Shop::check_views(Store& store) {
  const std::string closed_minutes =
      "FROM (" + std::string(kMinutes) + ") WHERE minute < (SELECT max(ts) FROM clicks)";
  for (const auto& [view, query] :
       Digests{{"placed", kPlaced}, {"revenue", kRevenue}, {"minutes", closed_minutes}})
    require(digest(store, view) == digest(store, "(" + query + ")"), view + " differs from its query");
}

}  // namespace deltaic::torture
