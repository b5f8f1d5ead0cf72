#include "frames/chains/function_work.hpp"

#include <chrono>
#include <unordered_set>

#include <duckdb/common/vector/flat_vector.hpp>

#include "database/result_builder.hpp"
#include "database/result_data.hpp"
#include "deltaic/text.hpp"
#include "operators/stored_calls.hpp"
#include "store/catalog/column_types.hpp"

namespace deltaic {

std::string to_string(const FunctionProgress& progress) {
  constexpr std::uint64_t kWidth = 24;
  const std::uint64_t total = progress.reused + progress.to_run;
  const std::uint64_t filled =
      total == 0 ? kWidth : kWidth * (progress.reused + progress.done + progress.failed) / total;
  return printable(progress.name) + " [" + std::string(filled, '#') + std::string(kWidth - filled, '.') +
         "] " + std::to_string(progress.done) + " done, " + std::to_string(progress.reused) + " reused, " +
         std::to_string(progress.failed) + " failed of " + std::to_string(total);
}

namespace frames::chains {
namespace {

using Clock = std::chrono::steady_clock;

/// Results wait for this many times what a commit takes, within these bounds. So a crash loses little work,
/// and commits take a small share of the time.
constexpr int kWorkPerCommit = 10;
constexpr Clock::duration kShortestWait = std::chrono::milliseconds(20);
constexpr Clock::duration kLongestWait = std::chrono::seconds(1);
constexpr Clock::duration kBetweenReports = std::chrono::milliseconds(100);

class FunctionWork final : public Work {
 public:
  FunctionWork(database::Connection& connection, const Assignment& assignment, FunctionProgress& progress,
               const RunOptions& options)
      : connection_(connection),
        assignment_(assignment),
        results_(assignment.results),
        progress_(progress),
        options_(options) {}

  /// Takes each key once, and puts its number in its place.
  void load(const store::Transaction& transaction, duckdb::QueryResult& records) {
    Cursor of_views(assignment_.likeness.empty() ? Index{} : operators::results_of_views(transaction));
    const std::vector<store::ObjectPtr> of_chains = lenders(transaction);
    std::vector<std::string> names;
    for (const duckdb::Identifier& name : records.GetNames()) names.push_back(name.GetIdentifierName());
    const auto hash = [](const duckdb::uhugeint_t& key) { return key.lower; };
    std::unordered_set<duckdb::uhugeint_t, decltype(hash)> seen;
    for (duckdb::DataChunk& rows : records.Collection().Chunks()) {
      rows.Flatten();
      const auto* keys = duckdb::FlatVector::GetData<duckdb::uhugeint_t>(rows.data[0]);
      std::map<std::size_t, std::string> lent;
      operators::find_results_of_chains(of_chains, {keys, rows.size()},
                                        [&](std::size_t i, std::string_view value) { lent[i] = value; });
      duckdb::DataChunk numbered;
      numbered.data.emplace_back(duckdb::LogicalType::BIGINT);
      for (std::size_t i = 1; i < rows.ColumnCount(); ++i)
        numbered.data.push_back(duckdb::Vector::Ref(rows.data[i]));
      numbered.SetChildCardinality(rows.size());
      const auto is_new = [&](std::size_t i) {
        duckdb::FlatVector::GetDataMutable<std::int64_t>(numbered.data[0])[i] = std::ssize(keys_);
        if (!seen.insert(keys[i]).second) return false;
        const auto held = lent.contains(i)
                              ? std::optional<std::string_view>(lent[i])
                              : operators::find_result_for_chain(of_views, assignment_.likeness, keys[i]);
        if (held) {
          results_.add(keys[i], Datum{.plain = store::decode_value(*held, results_.type())});
          ++progress_.reused;
          return false;
        }
        keys_.emplace_back(keys[i]);
        return true;
      };
      send_rows_if(0, {numbered, insert_weights()}, is_new, [&](Worker /*worker*/, const Batch& batch) {
        database::ResultBuilder page(connection_.context(), names, numbered.GetTypes());
        page.add(batch.rows);
        pages_.push_back(page.finish());
      });
    }
    progress_.to_run = keys_.size();
  }

  std::optional<Result> next() override {
    if (pages_.empty()) return std::nullopt;
    Result page = std::move(pages_.front());
    pages_.pop_front();
    return page;
  }

  void succeed(std::uint64_t record, const std::function<void(ResultVisitor&)>& show) override {
    try {
      results_.add(key_of(record), Datum::of(show));
    } catch (const Misfit& misfit) {
      return fail(record, std::string("its result cannot be stored: ") + misfit.what());
    }
    finish(record, progress_.done);
  }

  void fail(std::uint64_t record, const std::string& reason) override {
    const duckdb::uhugeint_t key = key_of(record);
    if (const auto kept = assignment_.kept.find(key); kept != assignment_.kept.end()) {
      keep(key, kept->second, reason);
      --progress_.to_run;
      return finish(record, progress_.reused);
    }
    results_.add_failure(key, reason);
    if (record < first_failed_) std::tie(first_failed_, first_reason_) = std::pair(record, reason);
    if (record < kTrialCalls && ++failed_trials_ == kTrialCalls && is_on_trial())
      give_up("its first " + std::to_string(kTrialCalls) + " calls");
    finish(record, progress_.failed);
  }

  void note_file(std::optional<std::uint64_t> record, const std::string& path) override {
    assignment_.opened.add(record ? std::optional(key_of(*record)) : std::nullopt, path);
  }

  void keep_up() override {
    connection_.check_interrupt();
    const Clock::time_point now = Clock::now();
    if (now >= next_commit_ && results_.unwritten() > 0 && !is_on_trial()) {
      write();
      const Clock::time_point committed = Clock::now();
      next_commit_ = committed + std::clamp(kWorkPerCommit * (committed - now), kShortestWait, kLongestWait);
    }
    if (now >= next_report_ && options_.on_progress) {
      next_report_ = now + kBetweenReports;
      options_.on_progress(progress_);
    }
  }

  /// Stores the outcomes of a function that has returned.
  void end() {
    if (is_on_trial() && assignment_.replaces_rows && progress_.failed > 0) give_up("every call");
    write();
  }

  /// The same for one that has thrown.
  void end_early() {
    if (!is_on_trial() || (!assignment_.replaces_rows && failed_trials_ != kTrialCalls)) write();
  }

 private:
  /// Only its own chain would notice that a file behind a result has changed.
  std::vector<store::ObjectPtr> lenders(const store::Transaction& transaction) const {
    if (assignment_.likeness.empty() || !assignment_.borrows_from_chains) return {};
    std::vector<store::ObjectPtr> tables = operators::results_of_chains(transaction, assignment_.likeness);
    std::erase_if(tables, [&](const store::ObjectPtr& table) {
      return table->id == results_.id() || table->definition->columns.back().type != results_.type() ||
             OpenedFiles::went_into(transaction, *table);
    });
    return tables;
  }

  bool is_on_trial() const { return assignment_.is_on_trial && progress_.done == 0; }

  void write() {
    assignment_.opened.write();
    results_.write();
  }

  [[noreturn]] void give_up(const std::string& calls) const {
    throw QueryError(progress_.name + " failed on " + calls +
                     ", so the dataset is left as it was; mend the function, or filter out the records that "
                     "it cannot take. The first failure:\n" +
                     first_reason_);
  }

  void keep(duckdb::uhugeint_t key, const std::optional<duckdb::Value>& saved, const std::string& reason) {
    std::string obstacle = "no saved result can be told to be its own";
    try {
      if (saved)
        return results_.add(key,
                            Datum::of([&](CellVisitor& visitor) { database::visit_value(*saved, visitor); }));
    } catch (const Misfit& misfit) {
      obstacle = std::string("its saved result cannot stay, since ") + misfit.what();
    }
    throw ConflictError(progress_.name + " failed where keep_deleted holds a deleted record, and " +
                        obstacle +
                        "; handle the error in the function, or save without keep_deleted to drop such rows. "
                        "The failure:\n" +
                        reason);
  }

  duckdb::uhugeint_t key_of(std::uint64_t record) const {
    if (record >= keys_.size() || !keys_[record])
      throw InputError(progress_.name + ": record " + std::to_string(record) +
                       " is not waiting for a result");
    return *keys_[record];
  }

  void finish(std::uint64_t record, std::uint64_t& count) {
    keys_[record].reset();
    ++count;
    keep_up();
  }

  database::Connection& connection_;
  const Assignment& assignment_;
  StoredResults& results_;
  FunctionProgress& progress_;
  const RunOptions& options_;
  std::deque<Result> pages_;
  /// By record, until it has its outcome.
  std::vector<std::optional<duckdb::uhugeint_t>> keys_;
  std::uint64_t failed_trials_ = 0;
  std::uint64_t first_failed_ = UINT64_MAX;
  std::string first_reason_;
  Clock::time_point next_commit_ = Clock::now() + kShortestWait;
  Clock::time_point next_report_;
};

}  // namespace

void run_function(database::Connection& connection, const Function& function, const Assignment& assignment,
                  FunctionProgress& progress, const RunOptions& options) {
  FunctionWork work(connection, assignment, progress, options);
  connection.read([&](const store::Transaction& transaction) {
    work.load(transaction, *sql::run(connection.session().user(), assignment.records));
  });
  if (progress.to_run == 0) return work.end();
  try {
    work.keep_up();
    function.run(work);
    work.end();
  } catch (const StoreError&) {
    throw;
  } catch (...) {
    connection.clear_interrupt();
    work.end_early();
    throw;
  }
  if (progress.done + progress.failed < progress.to_run)
    throw InputError(progress.name + ": the function left some records without a result");
}

}  // namespace frames::chains
}  // namespace deltaic
