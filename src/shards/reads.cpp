// The head asks one shard for some of an object's rows.
#include <duckdb/common/vector/flat_vector.hpp>

#include "base/check.hpp"
#include "shards/errand.hpp"
#include "shards/head.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::shards {
namespace {

/// An object, and some of its columns by their ids. Their types may be earlier ones, as for a sink that takes
/// rows back.
struct Wanted {
  store::ObjectPtr object;
  std::vector<std::size_t> columns;

  static store::RecordWriter opening(const store::Object& object, std::span<const std::size_t> columns) {
    const std::vector<std::size_t> ids = object.column_ids({columns.begin(), columns.end()});
    store::RecordWriter out;
    out.number(object.id);
    write_numbers(out, {ids.begin(), ids.end()});
    for (const std::size_t column : columns)
      out.bytes(store::serialize_type(store::column_type(object, column)));
    return out;
  }

  static Wanted by(const store::Transaction& transaction, store::RecordReader& opening) {
    Wanted wanted{transaction.get(opening.number())};
    for (const std::uint64_t id : read_numbers(opening))
      wanted.columns.push_back(
          id >= store::kFileColumn ? id : wanted.object->contents.layout().place_of(id).value());
    for (const std::size_t column : wanted.columns)
      wanted.read_as(column, store::deserialize_type(opening.bytes()));
    return wanted;
  }

  void read_as(std::size_t column, const duckdb::LogicalType& type) {
    if (store::column_type(*object, column) == type) return;
    auto definition = std::make_shared<store::Definition>(*object->definition);
    store::retype(definition->columns[column], type);
    auto then = std::make_shared<store::Object>(*object);
    then->definition = std::move(definition);
    object = std::move(then);
  }

  store::Router router(store::Post& post) const {
    return {post, 0, store::Router::To::kHead, store::numbers_below(columns.size())};
  }
};

class ReceivedRows final : public store::RowReader {
 public:
  ReceivedRows(Job& job, const store::Object& object, std::span<const std::size_t> columns)
      : letters_(job.post()->take(0), types_of(object, columns)) {}

  duckdb::DataChunk* next() override {
    const auto batch = letters_.next();
    return batch ? &batch->rows : nullptr;
  }

 private:
  static Types types_of(const store::Object& object, std::span<const std::size_t> columns) {
    Types types;
    for (const std::size_t column : columns) types.push_back(store::column_type(object, column));
    return types;
  }

  store::LetterReader letters_;
};

std::size_t fullest_shard(const store::Object& object) {
  const std::vector<store::Share>& shares = object.contents.shares;
  return std::ranges::max_element(shares, {}, &store::Share::rows) - shares.begin();
}

}  // namespace

void Head::hold(const store::Transaction& transaction) {
  Job(link_, transaction, Task::kHold, "").round(true);
}

std::unique_ptr<store::RowReader> Head::read(const store::Transaction& transaction,
                                             const store::Object& object,
                                             std::span<const std::size_t> columns,
                                             const store::ShardRows& rows) {
  store::RecordWriter out = Wanted::opening(object, columns);
  out.number(rows.ids.first);
  out.number(rows.ids.end);
  if (rows.deleted) {
    write_position(out, rows.deleted->first);
    write_position(out, rows.deleted->second);
  }
  Job job(link_, transaction, Task::kRead, out.finish(), rows.shard);
  job.round(true);
  return std::make_unique<ReceivedRows>(job, object, columns);
}

void read_rows(Scene scene, store::RecordReader& opening, store::RecordWriter& /*answer*/) {
  const Wanted wanted = Wanted::by(scene.transaction, opening);
  const store::RowIdRange ids{static_cast<store::RowId>(opening.number()),
                              static_cast<store::RowId>(opening.number())};
  store::Scan scan(scene.transaction, wanted.object, wanted.columns);
  if (opening.at_end()) {
    scan.add_current_rows(ids);
  } else {
    const store::Position from = read_position(opening);
    const store::Position to = read_position(opening);
    for (const store::Change& change : store::changes_between(scene.transaction, *wanted.object, from, to))
      scan.add_deleted_rows(change, ids, 1);
  }
  store::Router router = wanted.router(scene.post);
  scan.read_in_order([&](duckdb::DataChunk& rows) { router.add({rows, insert_weights()}); });
  router.flush();
}

std::unique_ptr<duckdb::DataChunk> Head::fetch(const store::Transaction& transaction,
                                               const store::Object& object,
                                               std::span<const store::ShardRowId> ids) {
  std::vector<std::size_t> columns = store::all_columns(object);
  columns.push_back(store::kRowIdColumn);
  store::RecordWriter out = Wanted::opening(object, columns);
  write_numbers(out, {ids.begin(), ids.end()});
  std::set<std::size_t> shards;
  for (const store::ShardRowId id : ids)
    shards.insert(static_cast<std::size_t>(id) % object.contents.shares.size());
  Job job(link_, transaction, Task::kFetch, out.finish());
  job.round({shards.begin(), shards.end()}, true);

  ReceivedRows received(job, object, columns);
  duckdb::DataChunk* found = received.next();
  check(found != nullptr && found->size() == ids.size(), "a shard lacks a row that it has named");
  const auto* found_ids = duckdb::FlatVector::GetData<store::RowId>(found->data.back());
  std::unordered_map<store::ShardRowId, duckdb::sel_t> places;
  for (duckdb::sel_t row = 0; row < found->size(); ++row) places[found_ids[row]] = row;
  duckdb::SelectionVector order(ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i) order.set_index(i, places.at(ids[i]));
  auto rows = std::make_unique<duckdb::DataChunk>();
  rows->Initialize(duckdb::Allocator::DefaultAllocator(), found->GetTypes(), ids.size());
  found->Copy(*rows, order, ids.size());
  return rows;
}

void fetch_rows(Scene scene, store::RecordReader& opening, store::RecordWriter& /*answer*/) {
  const Wanted wanted = Wanted::by(scene.transaction, opening);
  const std::size_t shards = scene.post.head();
  std::vector<store::RowId> own;
  for (const std::uint64_t id : read_numbers(opening)) {
    if (id % shards == scene.post.own()) own.push_back(static_cast<store::RowId>(id / shards));
  }
  store::RowFetcher fetcher(*wanted.object, wanted.columns);
  duckdb::DataChunk& rows = fetcher.fetch(own);
  duckdb::DataChunk named;
  for (const duckdb::Vector& column : rows.data) named.data.push_back(duckdb::Vector::Ref(column));
  named.data.pop_back();
  auto* ids = duckdb::FlatVector::GetDataMutable<store::ShardRowId>(
      named.data.emplace_back(duckdb::LogicalType::BIGINT));
  for (std::size_t i = 0; i < own.size(); ++i)
    ids[i] = static_cast<store::ShardRowId>(own[i] * shards + scene.post.own());
  named.SetChildCardinality(own.size());
  store::Router router = wanted.router(scene.post);
  router.add({named, insert_weights()});
  router.flush();
}

std::unique_ptr<store::RowReader> Head::sample(const store::Transaction& transaction,
                                               const store::Object& object,
                                               std::span<const std::size_t> columns) {
  Job job(link_, transaction, Task::kSample, Wanted::opening(object, columns).finish(),
          fullest_shard(object));
  job.round(true);
  return std::make_unique<ReceivedRows>(job, object, columns);
}

void sample_rows(Scene scene, store::RecordReader& opening, store::RecordWriter& /*answer*/) {
  const Wanted wanted = Wanted::by(scene.transaction, opening);
  store::Router router = wanted.router(scene.post);
  const auto sample = plan::sample_rows(scene.transaction, *wanted.object, wanted.columns);
  while (duckdb::DataChunk* rows = sample->next()) router.add({*rows, insert_weights()});
  router.flush();
}

double Head::distinct_values(const store::Transaction& transaction, const store::Object& object,
                             std::size_t column) {
  constexpr double kNearlyAll = 0.8;
  const std::size_t shard = fullest_shard(object);
  Job job(link_, transaction, Task::kCountValues, Wanted::opening(object, {&column, 1}).finish(), shard);
  const auto values = static_cast<double>(store::RecordReader(job.round(true)[0]).number());
  const auto rows = static_cast<double>(object.contents.shares[shard].rows);
  // Other shards have other values of the key, and likely of a column that hardly repeats.
  const bool differs = store::shard_key_of(object) == std::vector{column} || values > kNearlyAll * rows;
  return differs ? values * static_cast<double>(object.contents.rows) / rows : values;
}

void count_values(Scene scene, store::RecordReader& opening, store::RecordWriter& answer) {
  const Wanted wanted = Wanted::by(scene.transaction, opening);
  answer.number(static_cast<std::uint64_t>(
      plan::Statistics::count_values(scene.transaction, *wanted.object, wanted.columns[0])));
}

}  // namespace deltaic::shards
