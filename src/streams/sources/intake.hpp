#pragma once

#include <deque>

#include "connectors/contract/input.hpp"
#include "connectors/formats/decoder.hpp"
#include "streams/host/host.hpp"
#include "views/reject_writer.hpp"

namespace deltaic::streams {

/// One block and its rows.
struct Arrival {
  connectors::Block block;
  connectors::Decoded decoded;
};
using Arrivals = std::deque<Arrival>;

/// Reads and decodes a source's records on all cores, and widens its columns where they ask for it.
class Intake {
 public:
  /// What is learned about the input goes into `spellings`.
  Intake(Host& host, store::Transaction& transaction, store::ObjectId source,
         const connectors::SourceSettings& settings, connectors::Spellings& spellings)
      : host_(host), transaction_(transaction), source_(source), settings_(settings), spellings_(spellings) {}

  struct Taken {
    Arrivals arrivals;
    bool is_at_end = false;
  };
  /// As much as one round takes. A bad record goes to `rejects` or is an `InputError`, as the settings say.
  Taken take(connectors::Input& input, views::RejectWriter& rejects);

 private:
  Taken read_and_decode(connectors::Input& input, const connectors::Schema& schema) const;
  /// Whether decoding again may give another result.
  bool adapt_to(const Arrivals& arrivals, const connectors::Schema& schema);
  /// Refuses a listed column that no record has had, if one has a key that is nearly its name.
  void check_listed_names(const Arrivals& arrivals);

  Host& host_;
  store::Transaction& transaction_;
  store::ObjectId source_;
  const connectors::SourceSettings& settings_;
  connectors::Spellings& spellings_;
};

}  // namespace deltaic::streams
