#include "connectors/webhooks/webhook_output.hpp"

#include <duckdb/common/types/uuid.hpp>

#include "connectors/formats/formatter.hpp"
#include "connectors/formats/strict_json.hpp"
#include "connectors/webhooks/receiver.hpp"

namespace deltaic::connectors {
namespace {

/// Under the 100 kB that common frameworks take by default.
constexpr std::size_t kLargestPost = 90'000;

/// Its bookmark is the random name of the delivery that was last begun. A post's id is that and its number.
class WebhookOutput final : public Output {
 public:
  WebhookOutput(const SinkSettings& settings, std::string bookmark, Surroundings& surroundings)
      : settings_(settings),
        context_(surroundings.context),
        receiver_(settings, surroundings),
        delivery_(std::move(bookmark)) {}

  bool repeats_deliveries() const override { return true; }

  std::optional<std::string> begin(const Columns& columns) override {
    has_key_ = !columns.key.empty();
    std::vector<std::string> names = columns.names;
    if (has_key_) names.emplace_back("_deleted");
    formatter_ = ndjson_formatter(context_, names);
    if (!columns.is_repeated) delivery_ = duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID());
    posts_ = 0;
    return delivery_;
  }

  void write(duckdb::DataChunk& rows, bool deletes) override {
    std::string lines;
    if (has_key_) rows.data.emplace_back(duckdb::Value::BOOLEAN(deletes), duckdb::count_t(rows.size()));
    formatter_->append(rows, lines);
    if (has_key_) rows.data.pop_back();
    for (std::string_view rest = lines; !rest.empty();) {
      const std::string_view row = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(row.size() + 1);
      if (!rows_.empty() && rows_.size() + row.size() > kLargestPost) post();
      if (!rows_.empty()) rows_ += ',';
      append_strict_json(row, rows_);
    }
  }

  std::string finish() override {
    if (!rows_.empty()) post();
    return delivery_;
  }

 private:
  void post() {
    std::string body = R"({"sink":)";
    append_json_string(settings_.name, body);
    receiver_.post(delivery_ + '-' + std::to_string(posts_++),
                   body + R"(,"rows":[)" + std::exchange(rows_, {}) + "]}");
  }

  const SinkSettings& settings_;
  duckdb::ClientContext& context_;
  Receiver receiver_;
  std::string delivery_;
  std::uint64_t posts_ = 0;
  bool has_key_ = false;
  std::unique_ptr<Formatter> formatter_;
  /// Of the next post.
  std::string rows_;
};

}  // namespace

std::unique_ptr<Output> open_webhook_output(const SinkSettings& settings, const std::string& bookmark,
                                            Surroundings& surroundings) {
  return std::make_unique<WebhookOutput>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
