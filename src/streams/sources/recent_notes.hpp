#pragma once

#include <unordered_map>

#include "index/cursor.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::streams {

/// What a source remembers from one round for later ones, by name. Notes are in two indexes of its progress.
/// New ones go into the first, which replaces the second once it is as old as the kind's lifetime. So a note
/// lasts at least that long, and at least through the next round that writes any.
class RecentNotes {
 public:
  /// These numbers are stored.
  enum class Kind : std::uint8_t {
    /// Last a day.
    kStamps,
    /// Last a minute.
    kDeletedRows,
  };

  /// It reads the notes that the source has now, whatever is added later.
  RecentNotes(const store::Object& source, Kind kind);

  /// It is followed by `kDecodePadding` readable bytes.
  std::optional<std::string_view> find(std::string_view name);
  void add(store::Transaction& transaction, const std::unordered_map<std::string, std::string>& notes);

 private:
  store::ObjectId source_;
  Kind kind_;
  Cursor young_;
  Cursor old_;
};

}  // namespace deltaic::streams
