#include "operators/state_conversion.hpp"

#include <ranges>

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/hash.hpp"
#include "index/cursor.hpp"
#include "operators/compiler.hpp"
#include "plan/shape.hpp"
#include "store/rows/exact_cast.hpp"

namespace deltaic::operators {
namespace {

using Described = StateFormat::Described;
using IndexKind = IndexFormat::Kind;

/// An average of exact numbers is rounded twice, and one of doubles once. Up to this many rows that gives the
/// same bits.
constexpr Weight kRowsAveragedAlike = 2048;

std::vector<std::string> without_repeats(const std::vector<std::string>& names) {
  std::vector<std::string> first;
  for (const std::string& name : names) {
    if (std::ranges::count(first, name) == 0) first.push_back(name);
  }
  return first;
}

/// A running window derives the results that it takes back, so they must be those that it gave.
bool averages_alike(const Described& from, const Described& to, const Index& rows) {
  if (from.averaged == to.averaged) return true;
  const auto has_places = [](const duckdb::LogicalType& type) {
    return type.id() == duckdb::LogicalTypeId::DECIMAL;
  };
  if (std::ranges::any_of(from.averaged, has_places) || std::ranges::any_of(to.averaged, has_places))
    return false;
  std::string_view partition;
  Weight count = 0;
  Cursor cursor(rows);
  for (cursor.seek(0); cursor.valid() && count <= kRowsAveragedAlike; cursor.next()) {
    const std::string_view key = from.format.layout.key(cursor.entry().bytes);
    count = cursor.entry().weight + (std::exchange(partition, key) == key ? count : 0);
  }
  return count <= kRowsAveragedAlike;
}

/// Writes the entries of one index in the format of another.
class IndexConverter {
 public:
  IndexConverter(const Described& from, const Described& to, const store::Transaction& transaction)
      : from_(from),
        to_(to),
        transaction_(transaction),
        encoder_(to.format.layout.encoder_of_parts()),
        old_sums_(from.format.width, 1),
        new_sums_(to.format.width, 1),
        sorter_(transaction.blobs()) {}

  std::optional<Index> convert(const Index& index) {
    if (!match_parts()) return std::nullopt;
    std::vector<Entry> entries;
    Cursor cursor(index);
    for (cursor.seek(0); cursor.valid() && is_exact_;) {
      transaction_.check_interrupt();
      for (entries.clear(); cursor.valid() && entries.size() < kBatchRows; cursor.next())
        entries.push_back(cursor.entry());
      add(entries);
    }
    return is_exact_ ? std::optional(sorter_.finish()) : std::nullopt;
  }

 private:
  bool match_parts() {
    const auto& old = from_.format.layout.parts();
    for (std::size_t i = 0; i < to_.parts.size(); ++i) {
      const auto merit = [&](std::size_t part) {
        return std::tuple(from_.parts[part] == to_.parts[i], old[part].readable,
                          old[part].type == to_.format.layout.parts()[i].type);
      };
      if (old.empty()) return false;
      sources_.push_back(std::ranges::max(std::views::iota(std::size_t{0}, old.size()), {}, merit));
      if (from_.parts[sources_.back()] != to_.parts[i]) return false;
    }
    return true;
  }

  duckdb::Vector read_part(std::span<const Entry> entries, std::size_t number, std::string& bytes) const {
    const Layout::Part& part = from_.format.layout.parts()[number];
    std::vector<std::size_t> starts;
    for (const Entry& entry : entries) {
      const std::size_t start = starts.emplace_back(bytes.size());
      for (const char byte : from_.format.layout.part(entry.bytes, number))
        bytes.push_back(part.descending ? static_cast<char>(~byte) : byte);
      // A NULL that sorts first.
      if (bytes[start] == 0) bytes[start] = static_cast<char>(tag::kNull);
    }
    bytes.append(kDecodePadding, '\0');
    std::vector<const char*> positions;
    for (const std::size_t start : starts) positions.push_back(&bytes[start]);
    duckdb::Vector values(part.type, entries.size());
    decode_column(positions.data(), positions.size(), values);
    duckdb::FlatVector::SetSize(values, entries.size());
    return values;
  }

  void add(std::span<const Entry> entries) {
    std::vector<std::string> bytes(sources_.size());
    duckdb::DataChunk rows;
    for (std::size_t i = 0; i < sources_.size(); ++i) {
      duckdb::Vector values = read_part(entries, sources_[i], bytes[i]);
      rows.data.push_back(store::cast_exactly(values, to_.format.layout.parts()[i].type,
                                              [&](std::size_t) { is_exact_ = false; }));
    }
    rows.SetCardinalityUnsafe(entries.size());
    encoder_.encode(rows);
    std::string entry;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      entry = encoder_.row(i);
      const Weight weight = add_sums(entries[i], entry);
      sorter_.add(0, {hash32(encoder_.key(i)), entry, weight});
    }
  }

  /// Returns the new entry's weight. A group's count of rows and a row's weight stand for each other.
  Weight add_sums(const Entry& old, std::string& out) {
    std::string_view shown;
    old_sums_.clear(0);
    if (from_.format.kind == IndexKind::kSums) {
      const char* in = old.bytes.data() + from_.format.layout.key(old.bytes).size();
      old_sums_.add_stored(0, in, old.weight);
      shown = {in, old.bytes.data() + old.bytes.size()};
    } else {
      old_sums_.rows(0) = old.weight;
    }
    if (to_.format.kind != IndexKind::kSums) return static_cast<Weight>(old_sums_.rows(0));

    new_sums_.clear(0);
    new_sums_.rows(0) = old_sums_.rows(0);
    std::string results;
    std::string given;
    for (std::size_t i = 0; i < to_.sums.size(); ++i) {
      const std::size_t source = std::ranges::find(from_.sums, to_.sums[i]) - from_.sums.begin();
      const Accumulator& accumulator = to_.format.sums[i].accumulator;
      is_exact_ &= accumulator.take_over(from_.format.sums.at(source).accumulator, old_sums_, new_sums_);
      const std::size_t start = results.size();
      accumulator.finish(new_sums_, 0, results);
      given += accumulator.is_average() ? result_given(source, shown) : results.substr(start);
    }
    new_sums_.write(0, out);
    if (given != results) out += given;
    return 1;
  }

  /// The value that one of the old sums has in the group's row, as the operators above know it.
  std::string result_given(std::size_t sum, std::string_view shown) {
    std::string result;
    if (shown.empty()) {
      from_.format.sums[sum].accumulator.finish(old_sums_, 0, result);
      return result;
    }
    const char* end = shown.data();
    for (std::size_t i = 0; i <= sum; ++i) {
      const char* start = std::exchange(end, skip_value(end, from_.format.sums[i].accumulator.result_type()));
      result.assign(start, end);
    }
    return result;
  }

  const Described& from_;
  const Described& to_;
  const store::Transaction& transaction_;
  /// For each new part, the old one.
  std::vector<std::size_t> sources_;
  RowEncoder encoder_;
  Sums old_sums_;
  Sums new_sums_;
  Sorter sorter_;
  bool is_exact_ = true;
};

}  // namespace

StateFormat::StateFormat(plan::Plan plan, duckdb::ClientContext& context, const store::Snapshot& earlier) {
  const plan::Shape shape = plan::shape_of(plan, earlier);
  Compiler compiler(plan, context);
  compiler.compile(*plan.root);
  shape_ = shape.text;
  slots_ = compiler.indexes();
  std::map<std::pair<const plan::Node*, const plan::Call*>, std::size_t> counts;
  for (const IndexFormat& format : compiler.formats()) {
    const plan::Node& node = *format.node;
    Described& index = indexes_.emplace_back(format);
    index.place = {shape.nodes.at(&node), format.call != nullptr ? shape.columns.at(format.call->result) : "",
                   counts[{&node, format.call}]++};
    for (const Layout::Part& part : format.layout.parts())
      index.parts.push_back(shape.columns.at(part.column));
    for (const IndexFormat::Sum& sum : format.sums) index.sums.push_back(shape.columns.at(sum.result));
    index.breaks_ties = node.as<plan::Join>() == nullptr && node.as<plan::Gate>() == nullptr;
    index.shows_key = format.call != nullptr && plan::shows_key(*format.call, *node.as<plan::Aggregate>());
    if (const auto* window = node.as<plan::RunningWindow>()) {
      for (const plan::Call& call : window->calls) {
        if (call.method == plan::Method::kLinear && call.linear == plan::Linear::kAverage)
          index.averaged.push_back(plan.type(call.arguments[0]));
      }
    }
    // The plan does not outlive this.
    index.format.node = nullptr;
    index.format.call = nullptr;
  }
}

const Described* StateFormat::source_for(const Described& wanted) const {
  const auto at = [&](const std::string& call, std::size_t number) -> const Described* {
    const auto found =
        std::ranges::find(indexes_, std::tuple(std::get<0>(wanted.place), call, number), &Described::place);
    return found == indexes_.end() ? nullptr : &*found;
  };
  const auto& [node, call, number] = wanted.place;
  if (const Described* same = at(call, number)) return same;
  // Keys of doubles need more indexes than others. The groups give those that show a key; and where rows
  // could only come, the winners of a ranking are all the rows that it can ever need.
  const Described* first = at(call, 0);
  return first == nullptr && wanted.shows_key ? at("", 0) : first;
}

std::optional<std::vector<Index>> StateFormat::convert(const StateFormat& from,
                                                       const std::vector<Index>& state,
                                                       const store::Transaction& transaction) const {
  if (shape_.empty() || shape_ != from.shape_ || state.size() != from.slots_) return std::nullopt;
  std::vector<Index> converted(slots_);
  std::set<Slot> done;
  for (const Described& wanted : indexes_) {
    if (wanted.format.kind == IndexKind::kCheckpoints || !done.insert(wanted.format.slot).second) continue;
    const Described* source = from.source_for(wanted);
    if (source == nullptr) return std::nullopt;
    const Index& old = state[source->format.slot];
    if (wanted.breaks_ties && without_repeats(source->parts) != without_repeats(wanted.parts))
      return std::nullopt;
    if (!averages_alike(*source, wanted, old)) return std::nullopt;
    std::optional<Index> index = IndexConverter(*source, wanted, transaction).convert(old);
    if (!index) return std::nullopt;
    converted[wanted.format.slot] = std::move(*index);
  }
  return converted;
}

}  // namespace deltaic::operators
