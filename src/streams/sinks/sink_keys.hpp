#pragma once

#include "store/rows/sorted_rows.hpp"
#include "streams/sinks/sink_state.hpp"

namespace deltaic::streams {

/// What one shipment does to the keys of a sink. A key is gone only when its last row is, so unless the
/// input's own key or `append_only` settles that, the sink keeps an index that counts the rows of each.
class SinkKeys {
 public:
  SinkKeys(const store::Transaction& transaction, const store::Object& sink, const store::Object& input,
           std::vector<std::size_t> key, const Shipment& shipment);

  /// In the order of their values.
  store::SortedRows gone() const { return {gone_, types_}; }
  /// Gives the rows of the keys that lost one but still have another.
  void read_remaining_rows(const store::Transaction& transaction, const store::Object& input,
                           const Consumer& consume) const;
  /// A key that the shipment leaves with several rows, as text; empty if there is none.
  const std::string& repeated() const { return repeated_; }

  /// Call when the sink's cursor moves.
  void save(store::Transaction& transaction, store::ObjectId sink) const;

 private:
  Index count_keys(const store::Transaction& transaction, const store::Object& input,
                   const store::Position& from) const;

  std::vector<std::size_t> key_;
  Types types_;
  store::Position stop_;
  /// As of the shipment's end.
  std::optional<Index> counts_;
  /// What that adds to the stored counts, if it was made from them.
  std::optional<Index> change_;
  /// Tells the types that the counted keys have.
  std::uint64_t fingerprint_ = 0;
  Index gone_;
  Index thinned_;
  std::string repeated_;
};

}  // namespace deltaic::streams
