#pragma once

#include <mutex>

#include "index/sorter.hpp"
#include "operators/operator.hpp"
#include "operators/spare_results.hpp"
#include "sql/user_functions.hpp"

namespace deltaic::operators {

/// What the user's functions give in one step of a view, and what the view holds of that afterwards (see
/// stored_calls.hpp). Each part that DuckDB runs is a *holder* with an index of its own, and all `UserCall`s
/// are the holder zero. Safe from any thread.
class FunctionResults {
 public:
  /// The view has held `earlier`, and unless the step `goes_on` holds nothing now. It also knows those in
  /// `unsaved`, and adds there all that it makes, for another try in case this one is not committed.
  FunctionResults(const store::Transaction& transaction, const std::vector<Index>& earlier, bool goes_on,
                  Index& unsaved);

  /// Gives a result for each row, and runs the function for those that nobody holds. Without a `holder`, the
  /// view does not keep them. `values` is flat and fresh.
  void find(const sql::UserFunction& function, const Batch& arguments, std::optional<std::size_t> holder,
            duckdb::Vector& values);

  /// For a part that DuckDB is about to run on whole inputs. It holds what DuckDB asks for while the scope
  /// lives.
  std::unique_ptr<sql::AnswerScope> answer_duckdb(const Step& step, std::size_t holder);

  std::vector<Index> finish();

 private:
  /// One distinct call of a batch.
  struct Wanted {
    duckdb::uhugeint_t call;
    duckdb::sel_t row = 0;
    Weight weight = 0;
    /// Its entry, as far as that is known.
    std::string entry;
  };
  using Wanteds = std::vector<Wanted*>;

  /// These take those that they find out of `missing`.
  static void look_in(const Index& results, Wanteds& missing);
  void look_in_chains(const sql::UserFunction& function, Wanteds& missing) const;
  void run(const sql::UserFunction& function, const duckdb::DataChunk& arguments, const Wanteds& missing,
           SpareResults* spare);

  const store::Transaction& transaction_;
  std::mutex mutex_;
  Index earlier_;
  Index& unsaved_;
  std::optional<Index> of_views_;
  std::map<std::string, SpareResults> spare_;
  std::vector<Index> held_;
  std::map<std::size_t, Sorter> changes_;
};

}  // namespace deltaic::operators
