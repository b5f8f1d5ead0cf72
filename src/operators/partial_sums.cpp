#include "operators/partial_sums.hpp"

#include "base/hash.hpp"

namespace deltaic::operators {
namespace {

constexpr std::size_t kMaxGroups = std::size_t{1} << 17;
constexpr std::size_t kMaxKeyBytes = std::size_t{16} << 20;

}  // namespace

PartialSums::PartialSums(const Layout& keys, const std::vector<Accumulator>& accumulators, Sums::Width width,
                         Sorter& sorter, Worker worker, std::optional<std::size_t> summed)
    : accumulators_(accumulators),
      sorter_(sorter),
      worker_(worker),
      summed_(summed),
      has_keys_(keys.key_parts() > 0),
      encoder_(keys.encoder()),
      sums_(width) {}

void PartialSums::add(const Batch& batch) {
  const std::size_t count = batch.size();
  groups_.reserve(groups_.size() + count);
  const auto find = [&](std::string_view key) { return groups_.add(hash32(key), key); };
  if (has_keys_) {
    encoder_.encode(batch.rows);
    group_of_row_.resize(count);
    for (std::size_t row = 0; row < count; ++row) {
      const std::string_view bytes = encoder_.key(row);
      const bool repeats = clustered_ && row > 0 && compare_bytes(bytes, encoder_.key(row - 1)) == 0;
      group_of_row_[row] = repeats ? group_of_row_[row - 1] : find(bytes);
    }
    std::size_t repeats = 0;
    for (std::size_t row = 1; row < count; ++row)
      repeats += std::size_t{group_of_row_[row] == group_of_row_[row - 1]};
    clustered_ = 8 * repeats > 7 * count;
  } else {
    group_of_row_.assign(count, find(""));
  }
  sums_.resize(groups_.size());
  if (summed_) {
    add_sums(batch);
  } else {
    for (std::size_t row = 0; row < count; ++row) sums_.rows(group_of_row_[row]) += batch.weights[row];
    for (const Accumulator& accumulator : accumulators_) accumulator.add(batch, group_of_row_.data(), sums_);
  }
  if (groups_.size() + kBatchRows > kMaxGroups || groups_.bytes() > kMaxKeyBytes) flush();
}

void PartialSums::add_sums(const Batch& batch) {
  const auto values = batch.rows.data[summed_.value()].Values<duckdb::string_t>();
  std::string padded;
  for (std::size_t row = 0; row < batch.size(); ++row) {
    const duckdb::string_t sums = values[row].GetValue();
    const char* in = padded.assign(sums.GetData(), sums.GetSize()).append(kDecodePadding, '\0').data();
    sums_.add_stored(group_of_row_[row], in, batch.weights[row]);
  }
}

void PartialSums::flush() {
  std::string entry;
  for (std::size_t group = 0; group < groups_.size(); ++group) {
    entry = groups_.key(group);
    sums_.write(group, entry);
    sorter_.add(worker_, {hash32(groups_.key(group)), entry, 1});
  }
  groups_.clear();
  sums_.resize(0);
}

}  // namespace deltaic::operators
