#include <iostream>

#include <deltaic/deltaic.hpp>

/// Gives one sale for each day, up to the day of its option `until`.
class Sales : public deltaic::Source {
 public:
  explicit Sales(const deltaic::Endpoint& endpoint) : last_day_(std::stoi(endpoint.options.at("until"))) {}

  deltaic::Rows schema() override { return sale(); }
  void seek(const std::string& position) override { day_ = position.empty() ? 0 : std::stoi(position); }
  std::optional<deltaic::SourceChange> next() override {
    if (day_ >= last_day_) return std::nullopt;
    return deltaic::SourceChange{.rows = sale(), .position = std::to_string(++day_)};
  }

 private:
  /// Any Arrow stream will do.
  deltaic::Rows sale() { return scratch_.sql("SELECT 'books' AS category, 12.00 AS amount").arrow(); }

  deltaic::Store scratch_ = deltaic::Store::temporary();
  int day_ = 0;
  int last_day_;
};

std::unique_ptr<deltaic::Source> open_sales(const deltaic::Endpoint& endpoint) {
  return std::make_unique<Sales>(endpoint);
}

int main() {
  deltaic::register_connector("sales", {.source = open_sales, .only_appends = true});

  auto store = deltaic::Store::temporary();
  store.sql("CREATE SOURCE sales FROM 'sales://shop' WITH (until = 2); REFRESH");
  store.sql("ALTER SOURCE sales SET (until = 3); REFRESH");
  store.sql("SELECT category, sum(amount) FROM sales GROUP BY ALL").write(std::cout, deltaic::Format::kCsv);
}
