#include "operators/hashed_rows.hpp"

#include "operators/emitter.hpp"
#include "operators/revision_walk.hpp"
#include "store/rows/key_hash.hpp"

namespace deltaic::operators {
namespace {

/// Ends the filling.
struct NoRoom {};

/// Calls `use` with the number and the value of each row that is not NULL. False unless they are integers of
/// 32 or 64 bits.
template <class Use>
bool for_each_integer(const duckdb::Vector& column, std::size_t count, Use use) {
  const auto visit = [&]<class T>(T /*value*/) {
    duckdb::UnifiedVectorFormat format;
    column.ToUnifiedFormat(format);
    const auto* values = reinterpret_cast<const T*>(format.data);
    const bool is_plain = !format.sel->IsSet() && !format.validity.CanHaveNull();
    for (std::size_t row = 0; is_plain && row < count; ++row) use(row, values[row]);
    for (std::size_t row = 0; !is_plain && row < count; ++row) {
      if (const std::size_t at = format.sel->get_index(row); format.validity.RowIsValid(at))
        use(row, values[at]);
    }
    return true;
  };
  const duckdb::PhysicalType type = column.GetType().InternalType();
  return (type == duckdb::PhysicalType::INT32 && visit(std::int32_t{})) ||
         (type == duckdb::PhysicalType::INT64 && visit(std::int64_t{}));
}

std::uint64_t distance(std::int64_t from, std::int64_t to) {
  return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
}

}  // namespace

class HashedRows::Search final : public Finder {
 public:
  Search(Candidates& found, Visit visit_found, const HashedRows& rows)
      : Finder(found, std::move(visit_found)), rows_(rows) {}

  void look_up(const duckdb::DataChunk& keys) override {
    if (!rows_.least_) {
      hashes_.compute(keys, keys.ColumnCount());
      std::ranges::transform(hashes_.hashes(), buckets_.begin(),
                             [&](std::uint32_t hash) { return rows_.bucket_of(hash); });
      return;
    }
    const std::uint64_t empty = rows_.buckets_.size() - 1;
    std::fill_n(buckets_.begin(), keys.size(), empty);
    for_each_integer(keys.data[0], keys.size(),
                     [this, empty, least = rows_.least_.value()](std::size_t row, std::int64_t value) {
                       buckets_[row] = static_cast<std::uint32_t>(std::min(distance(least, value), empty));
                     });
  }

  Keys find(const Keys& keys, Window window) override {
    // This loop has no branch, so its misses of the cache overlap, and most keys without a match end here.
    const std::uint32_t* hashes = hashes_.hashes().data();
    const bool by_value = rows_.least_.has_value();
    std::size_t count = 0;
    for (const duckdb::sel_t key : keys) {
      starts_[count] = {key, rows_.buckets_[buckets_[key]]};
      __builtin_prefetch(rows_.links_.data() + starts_[count].next);
      count += starts_[count].next != 0 ? 1 : 0;
    }
    Keys rest;
    for (auto [key, next] : std::span(starts_).first(count)) {
      for (std::size_t number = 0; next != 0 && number < window.end; next = rows_.links_[next].next) {
        if ((!by_value && rows_.links_[next].hash != hashes[key]) || number++ < window.first) continue;
        const auto [before, after] =
            rows_.weights_.empty() ? std::pair<Weight, Weight>(1, 1) : rows_.weights_[next - 1];
        found().add(key, next - 1, before, after);
        if (found().is_full()) visit(rows_.rows_, by_value);
      }
      if (next != 0) rest.push_back(key);
    }
    visit(rows_.rows_, by_value);
    return rest;
  }

 private:
  struct Start {
    duckdb::sel_t key;
    std::uint32_t next;
  };

  const HashedRows& rows_;
  store::KeyHashes hashes_;
  std::array<std::uint32_t, kBatchRows> buckets_;
  std::array<Start, kBatchRows> starts_;
};

HashedRows::HashedRows(const Types& types, std::vector<std::size_t> key, MemoryBudget& memory,
                       std::uint64_t most_bytes)
    : key_(std::move(key)), claim_(memory), most_bytes_(most_bytes), links_(1) {
  for (const duckdb::LogicalType& type : types) rows_.data.emplace_back(type, 16);
}

std::shared_ptr<const HashedRows> HashedRows::of(const Types& types, const std::vector<std::size_t>& key,
                                                 MemoryBudget& memory, std::uint64_t most_bytes,
                                                 const std::function<void(HashedRows&)>& fill) try {
  auto rows = std::make_shared<HashedRows>(types, key, memory, most_bytes);
  fill(*rows);
  if (!rows->link_by_value()) rows->link();
  return rows;
} catch (const NoRoom&) {
  return nullptr;
}

void HashedRows::add(const duckdb::DataChunk& rows, const Weight* before, const Weight* after) {
  constexpr std::size_t kBytesBesideARow = 48;
  const std::size_t count = rows.size();
  duckdb::DataChunk keys;
  for (const std::size_t column : key_) keys.data.push_back(duckdb::Vector::Ref(rows.data[column]));
  keys.SetCardinalityUnsafe(count);
  store::KeyHashes hashes;
  hashes.compute(keys, key_.size());
  // The columns grow by doubling.
  const std::uint64_t bytes = 2 * rows.GetDataSize() + kBytesBesideARow * count;

  const std::lock_guard lock(mutex_);
  bytes_ += bytes;
  if (links_.size() + count > INT32_MAX || bytes_ > most_bytes_ || !claim_.grow_to(bytes_)) throw NoRoom();
  for (std::size_t i = 0; i < rows.ColumnCount(); ++i)
    rows_.data[i].Append(rows.data[i], count, duckdb::VectorAppendMode::ALLOW_RESIZE);
  for (const std::uint32_t hash : hashes.hashes()) links_.push_back({hash, 0});
  for (std::size_t i = 0; before != nullptr && i < count; ++i) weights_.emplace_back(before[i], after[i]);
}

void HashedRows::add(const Revision& rows, const Layout& layout, const plan::Columns& columns) {
  std::vector<Weight> before;
  std::vector<Weight> after;
  Emitter emitter(layout, nullptr, columns, 0, [&](Worker, const Batch& batch) {
    add(batch.rows, before.data(), after.data());
    before.clear();
    after.clear();
  });
  RevisionWalk walk(rows);
  for (walk.seek(0); walk.valid();) {
    const Row row = walk.take();
    before.push_back(row.before);
    after.push_back(row.after);
    emitter.emit(1, row.bytes.data());
  }
  emitter.flush();
}

bool HashedRows::link_by_value() {
  constexpr std::uint64_t kBucketsForARow = 64;
  constexpr std::uint64_t kFewBuckets = 1 << 18;
  const duckdb::Vector& key = rows_.data[key_[0]];
  const std::size_t count = links_.size() - 1;
  std::size_t values = 0;
  std::int64_t least = INT64_MAX;
  std::int64_t greatest = INT64_MIN;
  const auto note = [&](std::size_t, std::int64_t value) {
    ++values;
    least = std::min(least, value);
    greatest = std::max(greatest, value);
  };
  if (key_.size() > 1 || count == 0 || !for_each_integer(key, count, note) || values < count) return false;
  const std::uint64_t span = distance(least, greatest);
  const std::uint64_t bytes = bytes_ + span * sizeof(std::uint32_t);
  if (span >
          std::min<std::uint64_t>(INT32_MAX, kBucketsForARow * count + std::min(kFewBuckets, 1024 * count)) ||
      bytes > most_bytes_ || !claim_.grow_to(bytes))
    return false;
  bytes_ = bytes;
  least_ = least;
  buckets_.resize(span + 2);
  return for_each_integer(key, count, [&](std::size_t row, std::int64_t value) {
    links_[row + 1].next =
        std::exchange(buckets_[distance(least, value)], static_cast<std::uint32_t>(row + 1));
  });
}

void HashedRows::link() {
  constexpr std::size_t kRowsInCache = 1 << 15;
  constexpr std::size_t kFetchedAhead = 16;
  const int bits =
      std::min(32, static_cast<int>(std::bit_width(links_.size())) + (links_.size() < kRowsInCache ? 3 : 1));
  shift_ = 32 - bits;
  buckets_.resize(std::size_t{1} << bits);
  for (auto row = static_cast<std::uint32_t>(links_.size()); --row > 0;) {
    if (row > kFetchedAhead) __builtin_prefetch(&buckets_[bucket_of(links_[row - kFetchedAhead].hash)]);
    links_[row].next = std::exchange(buckets_[bucket_of(links_[row].hash)], row);
  }
}

MakeFinder HashedRows::finders(std::shared_ptr<const HashedRows> rows) {
  return [rows = std::move(rows)](Candidates& found, Finder::Visit visit) {
    return std::make_unique<Search>(found, std::move(visit), *rows);
  };
}

}  // namespace deltaic::operators
