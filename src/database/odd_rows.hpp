#pragma once

#include <map>

#include "store/catalog/transaction.hpp"

namespace deltaic::database {

/// Counts the rows that were rejected, and those that came from too far ahead, until the user is told.
class OddRows {
 public:
  OddRows() = default;
  /// Those of a transaction that is about to commit.
  explicit OddRows(const store::Transaction& transaction);

  void add(OddRows later);
  std::vector<std::string> take_messages();

 private:
  struct Count {
    std::uint64_t rejected = 0;
    std::string last_rejected;
    std::uint64_t ahead = 0;
    std::uint64_t all_ahead = 0;
  };

  /// By the name of the object.
  std::map<std::string, Count> counts_;
};

}  // namespace deltaic::database
