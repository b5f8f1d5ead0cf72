#include "connectors/plugins/plugin_output.hpp"

#include <duckdb/common/types/uuid.hpp>

#include "connectors/contract/uri.hpp"
#include "connectors/plugins/registry.hpp"
#include "sql/arrow_output.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

/// Refuses what would reach the connector as text.
Rows exact_arrow(duckdb::ClientContext& context, const std::vector<std::string>& names,
                 std::shared_ptr<const duckdb::ColumnDataCollection> rows) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (sql::is_exact_in_arrow(*rows, i)) continue;
    throw InputError("Arrow cannot hold the column " + names[i] + " (" + rows->Types()[i].ToString() +
                     ") exactly; cast it to another type");
  }
  return sql::to_arrow({context.shared_from_this(), names, std::move(rows)});
}

/// Its bookmark has the writer's name, the numbers of the last change that is known to have arrived and of
/// the last that was begun, and the columns of both. A change with other rows gets a new number, so a write
/// that lands late is never taken for the one that replaced it.
class PluginOutput final : public Output {
 public:
  PluginOutput(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : settings_(settings),
        place_(shown_path(settings.uri)),
        context_(surroundings.context),
        sink_(open_sink(settings.uri, settings.plugin)) {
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

  std::optional<std::string> begin(const Columns& columns) override {
    names_ = columns.names;
    Types types = columns.types;
    std::vector<std::string> described;
    for (std::size_t i = 0; i < names_.size() - (settings_.has_weights ? 1 : 0); ++i)
      described.push_back(names_[i] + " " + types[i].ToString());
    after_ = can_tell_ ? uncertainly([&] { return last_completed(); }).value_or(0) : arrived_.number;
    if (!columns.is_whole) check_can_go_on(described);

    if (!columns.key.empty()) {
      names_.emplace_back("_deleted");
      types.emplace_back(duckdb::LogicalType::BOOLEAN);
    }
    rows_ = std::make_shared<duckdb::ColumnDataCollection>(context_, types);
    columns_ = columns;
    begun_ = {begun_.number + (columns.is_repeated ? 0 : 1), std::move(described)};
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
        sink_->write(writer_, {begun_.number, after_, exact_arrow(context_, names_, std::move(rows_)),
                               settings_.has_weights, names_of(columns_.key), names_of(columns_.unique),
                               columns_.is_whole});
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

std::unique_ptr<Output> open_plugin_output(const SinkSettings& settings, const std::string& bookmark,
                                           Surroundings& surroundings) {
  return std::make_unique<PluginOutput>(settings, bookmark, surroundings);
}

std::string obstacle_to_plugin(const SinkSettings& settings, const std::vector<store::Column>& columns,
                               duckdb::ClientContext& context) try {
  std::vector<std::string> names;
  Types types;
  for (const store::Column& column : columns) {
    names.push_back(column.name);
    types.push_back(column.type);
  }
  Rows schema = exact_arrow(context, names, std::make_shared<duckdb::ColumnDataCollection>(context, types));
  if (!find_connector(settings.plugin.name)) return {};
  const std::unique_ptr<Sink> sink = open_sink(settings.uri, settings.plugin);
  call_plugin(shown_path(settings.uri), [&] { sink->check(std::move(schema)); });
  return {};
} catch (const InputError& error) {
  return error.what();
}

}  // namespace deltaic::connectors
