#include "operators/layout.hpp"

#include "base/check.hpp"
#include "base/hash.hpp"
#include "index/cursor.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {

Layout::Layout(const plan::Plan& plan, const plan::Columns& input, const plan::Columns& key,
               const plan::Order& order, const plan::Columns& kept)
    : key_parts_(key.size()) {
  plan::Columns readable;
  const auto add = [&](const plan::SortKey& sort, bool canonical) {
    const auto& type = plan.type(sort.column);
    const bool exact = (!canonical || equal_means_identical(type)) && !sort.descending && !sort.nulls_first;
    parts_.push_back({sort.column, type, sort.descending, exact && !plan::contains(readable, sort.column)});
    fields_.push_back({plan::position_of(input, sort.column), canonical, sort.descending, sort.nulls_first});
    if (exact) readable.push_back(sort.column);
  };
  for (const plan::ColumnId column : key) add({column}, true);
  for (const plan::SortKey& sort : order) add(sort, true);
  for (const plan::ColumnId column : kept) {
    if (!plan::contains(readable, column)) add({column}, false);
  }
  nulls_.assign(parts_.size() + kDecodePadding, static_cast<char>(tag::kNull));
}

Layout Layout::spread(const plan::Plan& plan, const plan::Columns& columns) {
  Layout layout = plain(plan, columns);
  layout.key_parts_ = layout.parts_.size();
  return layout;
}

RowEncoder Layout::encoder_of_parts() const {
  std::vector<Field> fields = fields_;
  for (std::size_t i = 0; i < fields.size(); ++i) fields[i].column = i;
  return RowEncoder(std::move(fields), key_parts_);
}

Layout Layout::followed_by(const Layout& rest) const {
  Layout longer = *this;
  longer.parts_.insert(longer.parts_.end(), rest.parts_.begin(), rest.parts_.end());
  longer.fields_.insert(longer.fields_.end(), rest.fields_.begin(), rest.fields_.end());
  longer.nulls_ += rest.nulls_;
  return longer;
}

Layout Layout::key_followed_by(const Layout& rest) const {
  Layout key = *this;
  key.parts_.resize(key_parts_);
  key.fields_.resize(key_parts_);
  return key.followed_by(rest);
}

std::size_t Layout::part_of(plan::ColumnId column) const {
  const auto found =
      std::ranges::find_if(parts_, [&](const Part& part) { return part.readable && part.column == column; });
  check(found != parts_.end(), "an index lacks a column that is read from it");
  return static_cast<std::size_t>(found - parts_.begin());
}

std::string_view Layout::prefix(std::string_view entry, std::size_t parts) const {
  const char* end = entry.data();
  for (std::size_t i = 0; i < parts; ++i) end = skip_value(end, parts_[i].type, parts_[i].descending);
  return {entry.data(), end};
}

std::string_view Layout::part(std::string_view entry, std::size_t part) const {
  const char* start = entry.data() + prefix(entry, part).size();
  return {start, skip_value(start, parts_[part].type, parts_[part].descending)};
}

void Collector::add(Worker worker, const Batch& batch, std::optional<std::size_t> filter) {
  const Flags wanted(batch.rows, filter);
  add_if(worker, batch, [&](const Entry&, std::string_view, std::size_t row) { return wanted[row]; });
}

void Collector::add(const Index& index, Weight sign) {
  Cursor cursor(index);
  for (cursor.seek(0); cursor.valid(); cursor.next()) {
    sorter_.add(0, {cursor.entry().hash, cursor.entry().bytes, sign * cursor.entry().weight});
  }
}

void merge_due_runs(Index& index, BlobSpace& blobs, std::size_t first_free) {
  constexpr std::size_t kFewRuns = 8;
  const auto first =
      index.runs.size() > first_free + kFewRuns ? due_for_merging(index, first_free) : std::nullopt;
  if (!first) return;
  const RunPtr merged = merge_runs(std::span(index.runs).subspan(*first), blobs, true);
  index.runs.resize(*first);
  if (merged) index.runs.push_back(merged);
}

Index collect(Step& step, const Operator& input, const Layout& layout) {
  Collector collector(layout, step.blobs());
  input.run(step, [&](Worker worker, const Batch& batch) {
    step.transaction.check_interrupt();
    collector.add(worker, batch);
  });
  return collector.finish();
}

}  // namespace deltaic::operators
