// Guesses about the rows that the tables hold now. They choose how joins are done, and change no result.
#pragma once

#include <map>

#include "plan/node.hpp"
#include "store/catalog/transaction.hpp"
#include "store/rows/piece_format.hpp"

namespace deltaic::plan {

/// Counts the distinct values of columns, and remembers each count until its table has changed by half.
class Statistics {
 public:
  double distinct_values(const store::Transaction& transaction, const store::Object& table,
                         std::size_t column);
  /// Afresh, of the rows that are here.
  static double count_values(const store::Transaction& transaction, const store::Object& table,
                             std::size_t column);

 private:
  struct Count {
    double values = 0;
    std::uint64_t good_until_changed_rows = 0;
  };
  std::map<std::pair<store::ObjectId, std::size_t>, Count> counts_;
};

/// About a batch of a table's rows, from all over it. The object must outlive them.
std::unique_ptr<store::RowReader> sample_rows(const store::Transaction& transaction,
                                              const store::Object& table,
                                              const std::vector<std::size_t>& columns);

struct Estimate {
  double rows = 1;
  /// The rows of the largest table below, before any filter.
  double table_rows = 1;
};

/// An empty table counts as `rows_if_empty`.
Estimate estimate(const Node& node, double rows_if_empty);

/// An empty table gives no sign of its size to come, but the shape of the query does: a table that refers to
/// many others is a table of facts.
double rows_if_empty(std::ptrdiff_t references);

/// Answers from `kept` as far as that goes, and adds to it what it has to find out. So the same questions get
/// the same answers later, whatever the tables then hold.
class Guesses {
 public:
  Guesses(duckdb::ClientContext& context, const store::Transaction& transaction, Statistics& statistics,
          std::vector<double>& kept)
      : context_(context), transaction_(transaction), statistics_(statistics), kept_(kept) {}

  /// Zero for an empty table.
  double distinct_values(const store::Object& table, std::size_t column);
  /// It tries the filters of stored rows on a sample.
  Estimate size_of(const Node& node, double rows_if_empty);

 private:
  double recall(const std::function<double()>& find_out);
  std::optional<double> share_passing(const Node& node) const;

  duckdb::ClientContext& context_;
  const store::Transaction& transaction_;
  Statistics& statistics_;
  std::vector<double>& kept_;
  std::size_t next_ = 0;
};

}  // namespace deltaic::plan
