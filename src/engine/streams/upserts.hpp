#pragma once

#include "engine/streams/intake.hpp"
#include "store/table_writer.hpp"
#include "zset/encoding.hpp"

namespace deltaic::engine {

/// The last word on each key among the rows of a source that has a key.
class Upserts {
 public:
  /// The arrivals must outlive it.
  Upserts(const store::Definition& source, const Arrivals& arrivals);

  /// Retracts the stored rows that have any of the keys.
  void retract_old(const store::Transaction& transaction, const store::Object& source,
                   store::TableWriter& writer) const;
  /// Adds the last row of each key, unless that deletes it.
  void add_new(store::TableWriter& writer) const;

 private:
  RowEncoder encoder() const { return RowEncoder(fields_, fields_.size()); }

  const Arrivals& arrivals_;
  std::vector<Field> fields_;
  /// By key: the number of its last row.
  std::unordered_map<std::string, std::size_t> last_;
  std::vector<bool> is_kept_;
};

/// Applies one round's arrivals to a source that has a key. Returns the rows inserted plus deleted.
std::uint64_t write_upserts(store::Transaction& transaction, store::ObjectId source,
                            const Arrivals& arrivals);

}  // namespace deltaic::engine
