#pragma once

#include <optional>
#include <string>
#include <vector>

#include "index/entry.hpp"

namespace deltaic {

/// A hash table that numbers byte strings from zero, in the order in which they first come.
class KeyNumbers {
 public:
  std::size_t size() const { return ends_.size() - 1; }
  std::size_t bytes() const { return keys_.size(); }
  /// Valid until the next `add`.
  std::string_view key(std::size_t number) const {
    return {keys_.data() + ends_[number], keys_.data() + ends_[number + 1]};
  }

  /// Makes room for this many keys in all. Call it before `add` and `find`.
  void reserve(std::size_t keys);
  std::uint32_t add(std::uint32_t hash, std::string_view bytes) {
    Bucket& bucket = buckets_[place_of(hash, bytes)];
    if (bucket.number == 0) {
      ends_.push_back(keys_.append(bytes).size());
      bucket = {hash, static_cast<std::uint32_t>(size())};
    }
    return bucket.number - 1;
  }
  std::optional<std::uint32_t> find(std::uint32_t hash, std::string_view bytes) const {
    const std::uint32_t number = buckets_[place_of(hash, bytes)].number;
    return number == 0 ? std::nullopt : std::optional(number - 1);
  }
  void clear();

 private:
  struct Bucket {
    std::uint32_t hash = 0;
    /// From one; zero is an empty bucket.
    std::uint32_t number = 0;
  };

  std::size_t place_of(std::uint32_t hash, std::string_view bytes) const {
    for (std::size_t at = hash;; ++at) {
      const Bucket& bucket = buckets_[at &= buckets_.size() - 1];
      if (bucket.number == 0 || (bucket.hash == hash && compare_bytes(key(bucket.number - 1), bytes) == 0))
        return at;
    }
  }

  std::vector<Bucket> buckets_;
  std::string keys_;
  std::vector<std::size_t> ends_{0};
};

}  // namespace deltaic
