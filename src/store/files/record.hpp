// The form of everything that the catalog keeps, except blobs.
//
// A record is a sequence of fields: numbers as varints, and bytes as a varint length and then the bytes. A
// list is its length, and then each item as the bytes of a record of its own. Fields past the end of a record
// read as zero or empty, so a later format may add fields to any record.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace deltaic::store {

class RecordWriter {
 public:
  void number(std::uint64_t value);
  void bytes(std::string_view value);
  void optional_number(std::optional<std::uint64_t> value) { number(value ? *value + 1 : 0); }

  /// `write` is given a writer and an item.
  template <class Items, class Write>
  void list(const Items& items, Write write) {
    number(items.size());
    RecordWriter nested;
    for (const auto& item : items) {
      nested.record_.clear();
      write(nested, item);
      bytes(nested.record_);
    }
  }

  std::string finish() { return std::move(record_); }

 private:
  std::string record_;
};

/// Throws a `StoreError` where a field runs past the end.
class RecordReader {
 public:
  explicit RecordReader(std::string_view record) : rest_(record) {}

  std::uint64_t number();
  std::string_view bytes();
  std::string text() { return std::string(bytes()); }
  bool at_end() const { return rest_.empty(); }
  bool flag() { return number() != 0; }
  std::optional<std::uint64_t> optional_number();

  /// `read` is given a reader, and returns an item.
  template <class Read>
  auto list(Read read) {
    std::vector<decltype(read(*this))> items;
    for (std::uint64_t count = length(); count > 0; --count) {
      RecordReader nested(bytes());
      items.push_back(read(nested));
    }
    return items;
  }

 private:
  std::uint64_t length();

  std::string_view rest_;
};

}  // namespace deltaic::store
