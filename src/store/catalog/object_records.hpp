// Objects, changes and garbage as records (see record.hpp). The writers' order of fields is the format.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "store/catalog/object.hpp"
#include "store/files/record.hpp"

namespace deltaic::store {

/// What a commit stopped referring to. Snapshots from before that commit still need it.
struct Garbage {
  /// The changes of an object that start below a position.
  struct History {
    ObjectId object = 0;
    std::uint64_t below_changed_rows = 0;
  };

  std::uint64_t sequence = 0;
  std::vector<BlobRef> blobs;
  std::vector<History> history;

  bool empty() const { return blobs.empty() && history.empty(); }
};

/// One line of `deltaic_history()`.
struct RefreshEntry {
  std::string name;
  std::string strategy;
  /// Or the error, for a refresh that failed.
  std::string reason;
  std::uint64_t rows_in = 0;
  std::uint64_t rows_out = 0;
  double seconds = 0;
  /// The commit sets these.
  Version version = 0;
  std::uint64_t microseconds_since_epoch = 0;
};

/// Gives the committed blob that a record refers to.
using BlobOpener = std::function<BlobPtr(const BlobRef&)>;

/// The part of an object that seldom changes: its definition and layouts.
std::string definition_record(const Object& object);
/// All the rest.
std::string state_record(const Object& object);
Object read_object(ObjectId id, std::string_view definition, std::string_view state, const BlobOpener& open);

void write_share(RecordWriter& out, const Share& share);
Share read_share(RecordReader& in);

std::string change_record(const Change& change);
Change read_change(std::string_view record, const BlobOpener& open);

std::string refreshes_record(const std::vector<RefreshEntry>& refreshes);
std::vector<RefreshEntry> read_refreshes(std::string_view record);

std::string garbage_record(const Garbage& garbage);
Garbage read_garbage(std::string_view record);

}  // namespace deltaic::store
