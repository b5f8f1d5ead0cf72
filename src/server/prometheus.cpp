#include "server/prometheus.hpp"

#include <charconv>

#include "connectors/formats/formatter.hpp"
#include "store/rows/table_scan.hpp"
#include "streams/sources/database_links.hpp"

namespace deltaic::server {
namespace {

constexpr double kMicrosecondsInSecond = 1e6;

std::uint64_t count_late_rows(const store::Transaction& transaction, const ObjectStatus& status) {
  if (!status.rejects || !status.object->kind().is<store::ContinuousTable>()) return 0;
  std::atomic<std::uint64_t> late{0};
  store::scan_rows(transaction, *status.rejects, std::array<std::size_t, 1>{0}, {},
                   [&](Worker, const Batch& batch) {
                     batch.rows.Flatten();
                     for (std::size_t row = 0; row < batch.size(); ++row)
                       late += connectors::text_at(batch.rows.data[0], row).starts_with("late:") ? 1 : 0;
                   });
  return late;
}

std::string label_value(std::string text) {
  for (const auto& [from, to] : {std::pair{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}})
    text = duckdb::StringUtil::Replace(text, from, to);
  return '"' + text + '"';
}

/// Quotes tell the table `"a.b"` from the table `b` in the schema `a`.
std::string series_name(store::Name name) {
  for (std::string* part : {&name.schema, &name.name}) {
    if (part->starts_with('"') || part->find('.') != std::string::npos)
      *part = '"' + duckdb::StringUtil::Replace(*part, "\"", "\"\"") + '"';
  }
  return name.to_string();
}

class MetricsWriter {
 public:
  explicit MetricsWriter(const store::Transaction& transaction) : objects_(survey(transaction)) {}

  void head(const std::string& name, const char* type, const char* help) {
    text += "# HELP deltaic_" + name + " " + help + "\n# TYPE deltaic_" + name + " " + type + "\n";
  }

  /// A sample for each object that has a value.
  void add(const std::string& name, const char* type, const char* help,
           const std::function<std::optional<double>(const ObjectStatus&)>& value_of) {
    head(name, type, help);
    for (const ObjectStatus& status : objects_) {
      const std::optional<double> value = value_of(status);
      if (!value) continue;
      std::array<char, 64> digits{};
      std::to_chars(digits.begin(), digits.end(), *value, std::chars_format::fixed);
      text += "deltaic_" + name + "{name=" + label_value(series_name(status.object->definition->name)) +
              ",kind=" + label_value(status.object->kind().name()) + "} " +
              (std::isinf(*value) ? "+Inf" : digits.data()) + "\n";
    }
  }

  std::string text;

 private:
  std::vector<ObjectStatus> objects_;
};

std::optional<double> only_if(bool has_value, auto value) {
  return has_value ? std::optional(static_cast<double>(value)) : std::nullopt;
}

}  // namespace

std::string prometheus_metrics(const store::Transaction& transaction) {
  using Status = const ObjectStatus&;
  MetricsWriter out(transaction);
  out.head("version", "gauge", "The store's newest version.");
  out.text += "deltaic_version " + std::to_string(transaction.base().version) + "\n";
  out.add("rows", "gauge", "Rows held.",
          [](Status s) { return only_if(store::has_rows(s.object->category()), s.object->contents.rows); });
  out.add("changed_rows_total", "counter", "Rows inserted plus rows deleted.", [](Status s) {
    return only_if(store::has_rows(s.object->category()), s.object->contents.position.changed_rows);
  });
  out.add("stale", "gauge", "1 if a refresh has work to do.",
          [](Status s) { return only_if(true, s.is_stale); });
  out.add("failing", "gauge", "1 if the last refresh failed.",
          [](Status s) { return only_if(true, s.is_failing()); });
  out.add("refresh_seconds", "gauge", "How long the last refresh took.", [](Status s) {
    return s.refreshes.empty() ? std::nullopt : only_if(true, s.refreshes.back().seconds);
  });
  out.add("refreshed_timestamp_seconds", "gauge", "When that was.", [](Status s) {
    return s.refreshes.empty()
               ? std::nullopt
               : only_if(true, static_cast<double>(s.refreshes.back().microseconds_since_epoch) /
                                   kMicrosecondsInSecond);
  });
  out.add("lag_rows", "gauge", "Changed input rows that are yet to be read.",
          [](Status s) { return only_if(!s.inputs.empty(), s.lag_rows); });
  out.add("lag_bytes", "gauge", "Bytes of files or of a log that were unread at the last commit.",
          [](Status s) { return only_if(s.object->definition->is_source(), s.lag_bytes); });
  out.add("lag_messages", "gauge", "Offsets of a topic that were unread at the last commit.",
          [](Status s) { return only_if(s.object->definition->is_source(), s.lag_messages); });
  const std::map<store::ObjectId, std::uint64_t> held = streams::held_log_bytes(transaction);
  out.add("held_log_bytes", "gauge", "Bytes of log that a source's database keeps for it.", [&](Status s) {
    return held.contains(s.object->id) ? only_if(true, held.at(s.object->id)) : std::nullopt;
  });
  out.add("watermark_timestamp_seconds", "gauge", "The event time before which no row is expected.",
          [](Status s) {
            const auto time = s.watermark();
            return only_if(time.has_value(),
                           time == store::kEndOfTime
                               ? std::numeric_limits<double>::infinity()
                               : static_cast<double>(time.value_or(0)) / kMicrosecondsInSecond);
          });
  out.add("rejected_rows_total", "counter", "Rows in rejects(), the late ones too.",
          [](Status s) { return only_if(true, s.rejected_rows()); });
  out.add("late_rows_total", "counter", "Rows that came after their output was final.", [&](Status s) {
    return only_if(s.object->kind().is<store::ContinuousTable>(), count_late_rows(transaction, s));
  });
  out.add("ahead_rows_total", "counter", "Rows that came from more than max_ahead ahead of the clock.",
          [](Status s) {
            return only_if(!s.object->kind().timing().event_time.empty(),
                           s.object->contents.timeline.rows_ahead);
          });
  out.add("history_bytes", "gauge", "The size of the deleted rows that its history holds.", [](Status s) {
    return only_if(store::has_rows(s.object->category()), store::Footprint(*s.object).history);
  });
  out.add("state_bytes", "gauge", "The size of its indexes.",
          [](Status s) { return only_if(true, s.state_bytes); });
  return std::move(out.text);
}

}  // namespace deltaic::server
