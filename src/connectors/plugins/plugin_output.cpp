#include "connectors/plugins/plugin_output.hpp"

#include <chrono>

#include <duckdb/common/types/uuid.hpp>

#include "connectors/contract/uri.hpp"
#include "connectors/plugins/registry.hpp"
#include "sql/arrow_output.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

/// Refuses what would reach the connector as text.
void check_fits_arrow(const std::vector<std::string>& names, const duckdb::ColumnDataCollection& rows) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (sql::is_exact_in_arrow(rows, i)) continue;
    throw InputError("Arrow cannot hold the column " + names[i] + " (" + rows.Types()[i].ToString() +
                     ") exactly; cast it to another type");
  }
}

/// Its bookmark has the writer's name, the numbers of the last change that is known to have arrived and of
/// the last that was begun, and the columns of both. A change with other rows gets a new number, so a write
/// that lands late is never taken for the one that replaced it.
class PluginOutput final : public Output {
 public:
  PluginOutput(std::unique_ptr<Sink> sink, std::string place, const SinkSettings& settings,
               const std::string& bookmark, Surroundings& surroundings)
      : settings_(settings),
        place_(std::move(place)),
        context_(surroundings.context),
        sink_(std::move(sink)) {
    store::RecordReader in(bookmark);
    writer_ = bookmark.empty() ? duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID()) : in.text();
    for (Numbered* change : {&arrived_, &begun_})
      *change = {in.number(), in.list([](store::RecordReader& item) { return item.text(); })};
    const std::optional<std::uint64_t> completed = last_completed();
    can_tell_ = completed.has_value();
    has_arrived_ = completed == begun_.number && begun_.number != arrived_.number;
    if (has_arrived_) arrived_ = begun_;
  }

  std::optional<std::string> has_arrived() const override {
    return has_arrived_ ? std::optional(encode()) : std::nullopt;
  }

  bool repeats_deliveries() const override { return !can_tell_; }

  void check_rows() override {
    ask_what_arrived();
    check_can_go_on(arrived_.columns);
  }

  std::optional<std::string> begin(const Columns& columns) override {
    names_ = columns.names;
    Types types = columns.types;
    std::vector<std::string> described;
    for (std::size_t i = 0; i < names_.size() - (settings_.has_weights ? 1 : 0); ++i)
      described.push_back(names_[i] + " " + types[i].ToString());
    ask_what_arrived();
    if (!columns.is_whole) check_can_go_on(described);

    if (!columns.key.empty()) {
      names_.emplace_back("_deleted");
      types.emplace_back(duckdb::LogicalType::BOOLEAN);
    }
    rows_ = std::make_shared<duckdb::ColumnDataCollection>(context_, types);
    columns_ = columns;
    begun_ = {columns.is_repeated ? begun_.number : next_number(), std::move(described)};
    return encode();
  }

  void write(duckdb::DataChunk& rows, bool deletes) override {
    const bool has_key = !columns_.key.empty();
    if (has_key) rows.data.emplace_back(duckdb::Value::BOOLEAN(deletes), duckdb::count_t(rows.size()));
    rows_->Append(rows);
    if (has_key) rows.data.pop_back();
  }

  std::string finish() override {
    if (rows_->Count() == 0 && !columns_.is_whole && begun_.columns == arrived_.columns) return encode();
    const auto names_of = [&](const std::vector<std::size_t>& numbers) {
      std::vector<std::string> names;
      for (const std::size_t column : numbers) names.push_back(names_[column]);
      return names;
    };
    uncertainly([&] {
      call_plugin(place_, [&] {
        if (settings_.is_plugged()) check_fits_arrow(names_, *rows_);
        sink_->write(
            writer_,
            {begun_.number, after_, sql::to_arrow({context_.shared_from_this(), names_, std::move(rows_)}),
             settings_.has_weights, names_of(columns_.key), names_of(columns_.unique), columns_.is_whole});
      });
    });
    arrived_ = begun_;
    return encode();
  }

 private:
  struct Numbered {
    std::uint64_t number = 0;
    /// Each with its type.
    std::vector<std::string> columns;
  };

  std::optional<std::uint64_t> last_completed() {
    const auto completed = call_plugin(place_, [&] { return sink_->last_completed(writer_); });
    if (completed > begun_.number) {
      throw InputError(place_ + " has later changes from another copy of this job; to write it from here, " +
                       "stop that, empty it and create the sink again");
    }
    return completed;
  }

  void ask_what_arrived() {
    after_ = can_tell_ ? uncertainly([&] { return last_completed(); }).value_or(0) : arrived_.number;
  }

  /// A store that was restored would count again to numbers that have had other rows. Only a sink that can
  /// tell shows that, so for the others the numbers go by the clock.
  std::uint64_t next_number() const {
    const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
    return std::max<std::uint64_t>(begun_.number + 1, can_tell_ ? 0 : now);
  }

  void check_can_go_on(const std::vector<std::string>& columns) const {
    const std::string lost =
        place_ + (after_ == 0 ? " was emptied or removed" : " is not as the sink left it");
    if (after_ != arrived_.number && settings_.keeps_a_table()) throw NeedsAllRows(lost, after_ == 0);
    if (after_ != arrived_.number)
      throw InputError(lost + "; put it back, or drop the sink and create it again to write all rows");
    if (settings_.keeps_a_table() &&
        std::ranges::mismatch(arrived_.columns, columns).in1 != arrived_.columns.end())
      throw NeedsAllRows("the columns of " + place_ + " have changed", false);
  }

  std::string encode() const {
    store::RecordWriter out;
    out.bytes(writer_);
    for (const Numbered* change : {&arrived_, &begun_}) {
      out.number(change->number);
      out.list(change->columns, [](store::RecordWriter& item, const std::string& text) { item.bytes(text); });
    }
    return out.finish();
  }

  const SinkSettings& settings_;
  std::string place_;
  duckdb::ClientContext& context_;
  std::unique_ptr<Sink> sink_;
  std::string writer_;
  Numbered arrived_;
  Numbered begun_;
  bool can_tell_ = false;
  bool has_arrived_ = false;

  /// Of the delivery that is under way.
  std::uint64_t after_ = 0;
  Columns columns_;
  std::vector<std::string> names_;
  std::shared_ptr<duckdb::ColumnDataCollection> rows_;
};

}  // namespace

std::unique_ptr<Output> output_of(std::unique_ptr<Sink> sink, std::string place, const SinkSettings& settings,
                                  const std::string& bookmark, Surroundings& surroundings) {
  return std::make_unique<PluginOutput>(std::move(sink), std::move(place), settings, bookmark, surroundings);
}

std::unique_ptr<Output> open_plugin_output(const SinkSettings& settings, const std::string& bookmark,
                                           Surroundings& surroundings) {
  return output_of(open_sink(settings.uri, settings.plugin), shown_path(settings.uri), settings, bookmark,
                   surroundings);
}

std::string obstacle_to_plugin(const SinkSettings& settings, const std::vector<store::Column>& columns,
                               duckdb::ClientContext& context) try {
  std::vector<std::string> names;
  Types types;
  for (const store::Column& column : columns) {
    names.push_back(column.name);
    types.push_back(column.type);
  }
  const auto no_rows = std::make_shared<duckdb::ColumnDataCollection>(context, types);
  check_fits_arrow(names, *no_rows);
  if (!find_connector(settings.plugin.name)) return {};
  const std::unique_ptr<Sink> sink = open_sink(settings.uri, settings.plugin);
  call_plugin(shown_path(settings.uri),
              [&] { sink->check(sql::to_arrow({context.shared_from_this(), names, no_rows})); });
  return {};
} catch (const InputError& error) {
  return error.what();
}

}  // namespace deltaic::connectors
