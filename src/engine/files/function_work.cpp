#include "engine/files/function_work.hpp"

#include <chrono>
#include <unordered_set>

#include <duckdb/common/vector/flat_vector.hpp>

#include "deltaic/text.hpp"
#include "engine/result_builder.hpp"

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

namespace engine::chains {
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
  FunctionWork(Session& session, StoredResults& results, FunctionProgress& progress,
               const RunOptions& options)
      : session_(session), results_(results), progress_(progress), options_(options) {}

  /// Takes each key once, and puts its number in its place.
  void load(duckdb::QueryResult& records) {
    std::vector<std::string> names;
    for (const duckdb::Identifier& name : records.GetNames()) names.push_back(name.GetIdentifierName());
    const auto hash = [](const duckdb::uhugeint_t& key) { return key.lower; };
    std::unordered_set<duckdb::uhugeint_t, decltype(hash)> seen;
    for (duckdb::DataChunk& rows : records.Collection().Chunks()) {
      rows.Flatten();
      const auto* keys = duckdb::FlatVector::GetData<duckdb::uhugeint_t>(rows.data[0]);
      duckdb::DataChunk numbered;
      numbered.data.emplace_back(duckdb::LogicalType::BIGINT);
      for (std::size_t i = 1; i < rows.ColumnCount(); ++i)
        numbered.data.push_back(duckdb::Vector::Ref(rows.data[i]));
      numbered.SetChildCardinality(rows.size());
      const auto is_new = [&](std::size_t i) {
        duckdb::FlatVector::GetDataMutable<std::int64_t>(numbered.data[0])[i] = std::ssize(keys_);
        if (!seen.insert(keys[i]).second) return false;
        keys_.emplace_back(keys[i]);
        return true;
      };
      send_rows_if(0, {numbered, insert_weights()}, is_new, [&](Worker /*worker*/, const Batch& batch) {
        ResultBuilder page(session_.context(), names, numbered.GetTypes());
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

  void succeed(std::uint64_t record, const std::function<void(CellVisitor&)>& show) override {
    try {
      results_.add(key_of(record), Datum::of(show));
    } catch (const Misfit& misfit) {
      return fail(record, std::string("its result cannot be stored: ") + misfit.what());
    }
    finish(record, progress_.done);
  }

  void fail(std::uint64_t record, const std::string& reason) override {
    results_.add_failure(key_of(record), reason);
    finish(record, progress_.failed);
  }

  void keep_up() override {
    session_.storage().check_interrupt();
    const Clock::time_point now = Clock::now();
    if (now >= next_commit_ && results_.unwritten() > 0) {
      results_.write();
      const Clock::time_point committed = Clock::now();
      next_commit_ = committed + std::clamp(kWorkPerCommit * (committed - now), kShortestWait, kLongestWait);
    }
    if (now >= next_report_ && options_.on_progress) {
      next_report_ = now + kBetweenReports;
      options_.on_progress(progress_);
    }
  }

 private:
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

  Session& session_;
  StoredResults& results_;
  FunctionProgress& progress_;
  const RunOptions& options_;
  std::deque<Result> pages_;
  /// By record, until it has its outcome.
  std::vector<std::optional<duckdb::uhugeint_t>> keys_;
  Clock::time_point next_commit_ = Clock::now() + kShortestWait;
  Clock::time_point next_report_;
};

}  // namespace

void run_function(Session& session, const Function& function, const std::string& records,
                  StoredResults& results, FunctionProgress& progress, const RunOptions& options) {
  FunctionWork work(session, results, progress, options);
  session.run(Session::Intent::kMayWrite, [&](store::Transaction& /*transaction*/) {
    work.load(*sql::run(session.database().user(), records));
  });
  if (progress.to_run == 0) return;
  try {
    work.keep_up();
    function.run(work);
    results.write();
  } catch (const StoreError&) {
    throw;
  } catch (...) {
    session.clear_interrupt();
    results.write();
    throw;
  }
  if (progress.done + progress.failed < progress.to_run)
    throw InputError(progress.name + ": the function left some records without a result");
}

}  // namespace engine::chains
}  // namespace deltaic
