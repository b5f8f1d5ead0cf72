#include "connectors/webhooks/webhook_sink.hpp"

#include "connectors/formats/formatter.hpp"
#include "connectors/formats/strict_json.hpp"
#include "connectors/webhooks/receiver.hpp"
#include "sql/arrow_input.hpp"

namespace deltaic::connectors {
namespace {

/// Under the 100 kB that common frameworks take by default.
constexpr std::size_t kLargestPost = 90'000;

class WebhookSink final : public Sink {
 public:
  WebhookSink(const SinkSettings& settings, Surroundings& surroundings)
      : context_(surroundings.context), receiver_(settings, surroundings) {
    append_json_string(settings.name, head_);
    head_ += R"(,"rows":[)";
  }

  void write(const std::string& writer, SinkDelivery delivery) override {
    const std::string change = writer + '-' + std::to_string(delivery.number) + '-';
    std::uint64_t posts = 0;
    std::string rows;
    const auto post = [&] {
      receiver_.post(change + std::to_string(posts++), head_ + rows + "]}");
      rows.clear();
    };
    sql::ArrowReader reader(context_, std::move(delivery.rows));
    const std::unique_ptr<Formatter> formatter = ndjson_formatter(context_, reader.names());
    while (duckdb::DataChunk* chunk = reader.next()) {
      std::string lines;
      formatter->append(*chunk, lines);
      for (std::string_view rest = lines; !rest.empty();) {
        const std::string_view row = rest.substr(0, rest.find('\n'));
        rest.remove_prefix(row.size() + 1);
        if (!rows.empty() && rows.size() + row.size() > kLargestPost) post();
        if (!rows.empty()) rows += ',';
        append_strict_json(row, rows);
      }
    }
    if (!rows.empty()) post();
  }

 private:
  duckdb::ClientContext& context_;
  Receiver receiver_;
  /// What each body starts with.
  std::string head_ = R"({"sink":)";
};

}  // namespace

std::unique_ptr<Sink> open_webhook(const SinkSettings& settings, Surroundings& surroundings) {
  return std::make_unique<WebhookSink>(settings, surroundings);
}

}  // namespace deltaic::connectors
