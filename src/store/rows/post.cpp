#include "store/rows/post.hpp"

#include <numeric>

#include "base/sizes.hpp"
#include "base/varint.hpp"
#include "store/files/record.hpp"

namespace deltaic::store {

std::size_t shard_of(std::uint32_t hash, std::size_t shards) {
  // A shard's indexes go by the same hash, and need it to stay evenly spread.
  const std::uint64_t mixed = (hash * 0x9E3779B97F4A7C15) >> 32;
  return (mixed * shards) >> 32;
}

std::vector<std::size_t> numbers_below(std::size_t count) {
  std::vector<std::size_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<std::size_t> Post::shards() const {
  return sole_ ? std::vector{*sole_} : numbers_below(own_.shards);
}

void Post::send(std::size_t member, Channel channel, std::string letter) {
  const std::lock_guard lock(mutex_);
  if (member == own()) return incoming_[channel].push_back(std::move(letter));
  unsealed_bytes_ += letter.size();
  outgoing_[member].emplace_back(channel, std::move(letter));
}

std::vector<std::string> Post::take(Channel channel) {
  const std::lock_guard lock(mutex_);
  auto found = incoming_.extract(channel);
  return found ? std::move(found.mapped()) : std::vector<std::string>();
}

std::string Post::seal(std::size_t member) {
  const std::lock_guard lock(mutex_);
  RecordWriter parcel;
  for (const auto& [channel, letter] : std::exchange(outgoing_[member], {})) {
    parcel.number(channel);
    parcel.bytes(letter);
    unsealed_bytes_ -= letter.size();
  }
  return parcel.finish();
}

void Post::open(std::string_view parcel) {
  for (RecordReader in(parcel); !in.at_end();) {
    const Channel channel = in.number();
    const std::string_view bytes = in.bytes();
    std::string letter;
    letter.reserve(bytes.size() + kDecodePadding);
    send(own(), channel, std::move(letter.append(bytes)));
  }
}

bool Post::has_letters_for(std::size_t member) const {
  const std::lock_guard lock(mutex_);
  return !outgoing_[member].empty();
}

void hash_key(const duckdb::DataChunk& rows, std::span<const std::size_t> key, KeyHashes& hashes) {
  duckdb::DataChunk parts;
  for (const std::size_t column : key) parts.data.push_back(duckdb::Vector::Ref(rows.data[column]));
  parts.SetCardinalityUnsafe(rows.size());
  hashes.compute(parts, key.size());
}

namespace {

std::vector<Field> fields_of(const std::vector<std::size_t>& columns) {
  std::vector<Field> fields(columns.size());
  std::ranges::transform(columns, fields.begin(), Field::exact);
  return fields;
}

}  // namespace

Router::Router(Post& post, Channel channel, To to, const std::vector<std::size_t>& columns,
               std::vector<std::size_t> key)
    : post_(post),
      channel_(channel),
      to_(to),
      encoder_(fields_of(columns)),
      key_(std::move(key)),
      letters_(to == To::kOwnerOfKey ? post.head() : 1) {}

void Router::add(const Batch& batch) {
  encoder_.encode(batch.rows);
  if (to_ == To::kOwnerOfKey) hash_key(batch.rows, key_, hashes_);
  for (std::size_t row = 0; row < batch.size(); ++row) {
    const std::string_view bytes = encoder_.row(row);
    std::array<char, 2 * kMaxVarintBytes> start;
    const char* const end = put_varint(put_varint(start.data(), zigzag(batch.weights[row])), bytes.size());
    letters_[to_ == To::kOwnerOfKey ? post_.shard_for(hashes_.hashes()[row]) : 0]
        .append(start.data(), end - start.data())
        .append(bytes);
  }
  for (std::size_t i = 0; i < letters_.size(); ++i) {
    if (letters_[i].size() >= sizes().block_bytes) post(i);
  }
}

void Router::post(std::size_t number) {
  std::string letter = std::exchange(letters_[number], {});
  if (letter.empty()) return;
  letter.insert(0, heading_);
  if (to_ != To::kAllShards)
    return post_.send(to_ == To::kHead ? post_.head() : number, channel_, std::move(letter));
  for (const std::size_t shard : post_.shards()) post_.send(shard, channel_, letter);
}

void Router::flush() {
  for (std::size_t i = 0; i < letters_.size(); ++i) post(i);
}

void Router::set_heading(std::string heading) {
  if (heading == heading_) return;
  flush();
  heading_ = std::move(heading);
}

LetterReader::LetterReader(std::vector<std::string> letters, const Types& types)
    : letters_(std::move(letters)), types_(types) {
  for (std::string& letter : letters_) letter.append(kDecodePadding, '\0');
}

std::optional<Batch> LetterReader::next() {
  positions_.clear();
  weights_.clear();
  while (number_ < letters_.size() && weights_.size() < kBatchRows) {
    const std::string& letter = letters_[number_];
    if (offset_ + kDecodePadding == letter.size()) {
      ++number_;
      offset_ = 0;
      continue;
    }
    const char* in = letter.data() + offset_;
    weights_.push_back(unzigzag(take_varint(in)));
    const std::size_t size = take_varint(in);
    positions_.push_back(in);
    offset_ = in + size - letter.data();
  }
  if (weights_.empty()) return std::nullopt;
  if (room_ == 0 && !types_.empty())
    rows_.Initialize(duckdb::Allocator::DefaultAllocator(), types_, room_ = weights_.size());
  rows_.Reset();
  for (duckdb::Vector& column : rows_.data) decode_column(positions_.data(), positions_.size(), column);
  types_.empty() ? rows_.SetCardinalityUnsafe(weights_.size()) : rows_.SetChildCardinality(weights_.size());
  return Batch{rows_, weights_.data()};
}

void read_letters(std::vector<std::string> letters, const Types& types, const Consumer& out) {
  // Small letters are read together, for the sake of full batches.
  std::vector<std::vector<std::string>> bundles;
  std::size_t bytes = 0;
  for (std::string& letter : letters) {
    if (bundles.empty() || bytes >= sizes().block_bytes) {
      bundles.emplace_back();
      bytes = 0;
    }
    bytes += letter.size();
    bundles.back().push_back(std::move(letter));
  }
  parallel_for(bundles.size(), bundles.size() > 1, [&](Worker worker, std::size_t i) {
    LetterReader reader(std::move(bundles[i]), types);
    while (const auto batch = reader.next()) out(worker, *batch);
  });
}

}  // namespace deltaic::store
