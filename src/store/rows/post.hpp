// Rows on their way between the head and the shards.
//
// A letter is some rows of one channel: for each a signed varint of its weight, a varint of its size, and the
// row encoding. A parcel is all that one member sends to another in one round: for each letter its channel
// and its bytes, as the fields of a record.
#pragma once

#include <deque>
#include <mutex>

#include "store/catalog/transaction.hpp"
#include "store/rows/key_hash.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {

/// The shard of a key with this one of `KeyHashes`. Stored rows depend on it, so it never changes.
std::size_t shard_of(std::uint32_t hash, std::size_t shards);

/// Tells apart the streams of rows in one piece of work.
using Channel = std::uint64_t;

/// One member's letters, in one piece of work. Safe from any thread.
class Post {
 public:
  /// With a `sole` shard, that one stands for them all.
  explicit Post(Member own, std::optional<std::size_t> sole = {})
      : own_(own), sole_(sole), outgoing_(own.shards + 1) {}

  /// Members are numbered as the shards are, and the head is last.
  std::size_t head() const { return own_.shards; }
  std::size_t own() const { return own_.shard.value_or(head()); }
  std::optional<std::size_t> sole() const { return sole_; }
  std::vector<std::size_t> shards() const;
  std::size_t shard_for(std::uint32_t hash) const { return sole_ ? *sole_ : shard_of(hash, own_.shards); }

  void send(std::size_t member, Channel channel, std::string letter);
  /// Takes the letters that have come. Those of one sender keep their order.
  std::vector<std::string> take(Channel channel);

  /// Takes what has been sent to another member, as a parcel. Empty if that is nothing.
  std::string seal(std::size_t member);
  void open(std::string_view parcel);
  bool has_letters_for(std::size_t member) const;
  std::size_t unsealed_bytes() const { return unsealed_bytes_; }

 private:
  Member own_;
  std::optional<std::size_t> sole_;
  mutable std::mutex mutex_;
  std::vector<std::vector<std::pair<Channel, std::string>>> outgoing_;
  std::atomic<std::size_t> unsealed_bytes_ = 0;
  std::map<Channel, std::vector<std::string>> incoming_;
};

/// Writes batches into letters, on one thread. Call `flush` at the end.
class Router {
 public:
  enum class To : std::uint8_t { kOwnerOfKey, kAllShards, kHead };

  /// `columns` are sent, and `key` is hashed. Both are places in the batches.
  Router(Post& post, Channel channel, To to, const std::vector<std::size_t>& columns,
         std::vector<std::size_t> key = {});

  void add(const Batch& batch);
  void flush();
  /// Later letters start with these bytes, which their reader must take off.
  void set_heading(std::string heading);

 private:
  void post(std::size_t number);

  Post& post_;
  Channel channel_;
  To to_;
  RowEncoder encoder_;
  std::vector<std::size_t> key_;
  KeyHashes hashes_;
  std::string heading_;
  /// One for each shard, or else only one.
  std::vector<std::string> letters_;
};

/// Hashes some columns of a batch.
void hash_key(const duckdb::DataChunk& rows, std::span<const std::size_t> key, KeyHashes& hashes);

/// Reads letters in turn, on one thread.
class LetterReader {
 public:
  LetterReader(std::vector<std::string> letters, const Types& types);

  /// Lent until the next call. The vectors are flat.
  std::optional<Batch> next();

 private:
  std::vector<std::string> letters_;
  std::size_t number_ = 0;
  std::size_t offset_ = 0;
  Types types_;
  duckdb::DataChunk rows_;
  std::size_t room_ = 0;
  std::vector<const char*> positions_;
  std::vector<Weight> weights_;
};

/// Gives the rows of all these letters, on all cores if there are many.
void read_letters(std::vector<std::string> letters, const Types& types, const Consumer& out);

/// From zero to one below this.
std::vector<std::size_t> numbers_below(std::size_t count);

}  // namespace deltaic::store
