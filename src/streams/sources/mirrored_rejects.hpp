#pragma once

#include <unordered_map>

#include "connectors/formats/decoder.hpp"
#include "views/reject_writer.hpp"

namespace deltaic::streams {

/// Keeps the rejects of a mirror to those rows of its original that do not fit, through one change. A row
/// that is taken away and given again, as when its file is rewritten, keeps its entry.
class MirroredRejects {
 public:
  enum class Change : std::uint8_t { kAdds, kWeighted, kWhole };

  MirroredRejects(duckdb::ClientContext& context, store::Transaction& transaction, store::ObjectId source,
                  Change change);

  /// Workers may call at once.
  void take(const connectors::Fault& fault, bool is_retracted);
  /// Call when no worker is running.
  void finish();

 private:
  /// Shows the id and the digest of each stored reject.
  void visit_stored(const std::function<void(store::RowId, std::uint64_t)>& visit) const;
  /// Whether a row with this digest was still to leave, which it then no longer is.
  bool settle(std::uint64_t digest);
  void add(const connectors::Fault& fault);

  store::Transaction& transaction_;
  store::ObjectId source_;
  Change change_;
  views::RejectWriter writer_;
  std::mutex mutex_;
  /// How many go, by digest.
  std::unordered_map<std::uint64_t, std::uint64_t> leaving_;
  /// Of a weighted change, whose retractions may come last.
  std::vector<connectors::Fault> coming_;
};

}  // namespace deltaic::streams
