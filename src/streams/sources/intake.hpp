#pragma once

#include <deque>

#include "connectors/contract/input.hpp"
#include "connectors/formats/decoder.hpp"
#include "streams/host/host.hpp"
#include "streams/sources/rows_so_far.hpp"
#include "views/reject_writer.hpp"

namespace deltaic::streams {

/// One block and its rows.
struct Arrival {
  connectors::Block block;
  connectors::Decoded decoded;
};
using Arrivals = std::deque<Arrival>;
/// Whether the stored row with this encoded key stays.
using SparedKeys = std::function<bool(std::string_view)>;

/// Reads and decodes a source's records on all cores, and widens its columns where they ask for it.
class Intake {
 public:
  /// What is learned about the input goes into `spellings`.
  Intake(Host& host, store::Transaction& transaction, store::ObjectId source,
         const connectors::SourceSettings& settings, connectors::Spellings& spellings);

  struct Taken {
    Arrivals arrivals;
    bool is_at_end = false;
    /// From truncates, if there are several partitions.
    SparedKeys spared;
  };
  /// As much as one round takes. A bad record goes to `rejects` or is an `InputError`, as the settings say.
  /// If a mirror's columns have changed by then, it must start again.
  Taken take(connectors::Input& input, views::RejectWriter& rejects);
  using Reject = std::function<void(const connectors::Fault&, const store::Origin&)>;
  Taken take(connectors::Input& input, const Reject& reject);

  /// Gives the source these columns as far as it can, and returns whether it has changed any. A shard must
  /// leave that to the head.
  std::function<bool(const std::vector<store::Column>&)> widen;

 private:
  /// Adds a round's worth to `taken`.
  void read_and_decode(connectors::Input& input, const connectors::Schema& schema, Taken& taken) const;
  /// The same, with the columns that they need.
  void read_and_adapt(connectors::Input& input, Taken& taken);
  /// Settles what each row of a source with a key does.
  void relate_rows(connectors::Input& input, Taken& taken);
  /// Whether decoding again may give another result.
  bool adapt_to(const Arrivals& arrivals, const connectors::Schema& schema);
  /// Refuses a listed column that no record has had, if one has a key that is nearly its name.
  void check_listed_names(const Arrivals& arrivals);

  Host& host_;
  store::Transaction& transaction_;
  store::ObjectId source_;
  const connectors::SourceSettings& settings_;
  connectors::Spellings& spellings_;
  /// For a mirror of change events.
  std::optional<RowsSoFar> so_far_;
};

}  // namespace deltaic::streams
