#include "jobs/follower.hpp"

#include <thread>

#include "connectors/contract/uri.hpp"
#include "database/endpoints.hpp"
#include "database/schedule.hpp"
#include "database/store_impl.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::jobs {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kShortestPause{20};
constexpr std::chrono::seconds kLongestPause{2};
/// Each request to another system may have its price.
constexpr std::chrono::seconds kShortestRest{1};
/// Once asked to stop, a job that is waiting for a broker gives up its round after this long.
constexpr std::chrono::seconds kGrace{1};

bool is_pipe(const std::string& uri) {
  std::error_code unknown;
  return uri == connectors::kStandardStream || std::filesystem::is_fifo(uri, unknown);
}

}  // namespace

JobScope::JobScope(database::Connection& connection, const FollowOptions& options, Mode mode)
    : connection_(connection) {
  connection.job = mode;
  connection.client().check_stop = [&connection, &options,
                                    deadline = SteadyClock::time_point::max()]() mutable {
    connection.check_interrupt();
    if (options.should_stop && options.should_stop())
      deadline = std::min(deadline, SteadyClock::now() + kGrace);
    if (SteadyClock::now() > deadline) throw Interrupted("interrupted");
  };
}

JobScope::~JobScope() {
  connection_.job = {};
  connection_.client().check_stop = nullptr;
}

Follower::Follower(database::Connection& connection, const FollowOptions& options, Mode mode)
    : connection_(connection),
      options_(options),
      mode_(mode),
      scope_(connection, options, {mode.is_following, mode.is_final}),
      watch_(connection),
      is_paced_(mode.is_following) {
  try {
    const database::Connection::KeptTurn turn(connection, database::Connection::Intent::kWrites);
  } catch (const Interrupted&) {
    is_over_ = options.should_stop && options.should_stop();
    if (!is_over_) throw;
  }
}

bool Follower::round() {
  const auto should_stop = [&] { return options_.should_stop && options_.should_stop(); };
  if (is_over_) return false;
  if (!run_ && others_commits_) pause();
  if (!run_) {
    const std::uint64_t commits = connection_.others_commits();
    const bool is_as_before = std::exchange(others_commits_, commits) == commits;
    run_.emplace(connection_,
                 database::RefreshRequest{.feeds_sinks = mode_.feeds_sinks,
                                          .needs_news = is_as_before && (is_paced_ || !mode_.is_following),
                                          .is_paced = is_paced_,
                                          .unread = is_paced_ ? resting_ : std::set<store::ObjectId>()});
  }
  is_over_ = true;
  const auto start = SteadyClock::now();
  bool has_more = false;
  Ending ending;
  try {
    has_more = run_->round();
    run_->throw_first_failure();
    idle_work_ = run_->has_read_rows() ? SteadyClock::duration{} : SteadyClock::now() - start;
    is_held_back_ = !run_->violations().empty();
    if (is_held_back_)
      connection_.warn("new rows are held back until the tests pass, as " + run_->violations());
    ending = look_around(!has_more);
  } catch (const Interrupted&) {
    if (should_stop()) return false;
    throw;
  } catch (const StoreError& error) {
    if (!may_try_again(error)) throw;
    connection_.warn(error.what() + std::string("; doing so"));
    run_.reset();
    resting_.clear();
    others_commits_.reset();
    is_over_ = should_stop();
    return !is_over_;
  }
  failed_rounds_ = 0;
  // Either no later row can come to mend it, or the rows that were held back could not be read again.
  if (is_held_back_ && (!mode_.is_following || ending.sources || ending.has_pipe))
    throw ConflictError(run_->violations());
  if (!has_more) run_.reset();
  bool& is_final = connection_.job.is_final;
  const bool has_all = !has_more && (!mode_.is_following || ending.sources);
  const bool must_close_windows =
      has_all && mode_.is_following && mode_.ends_with_its_pipes && !std::exchange(is_final, true);
  // No view is left resting at the end.
  const bool must_catch_up = has_all && ending.waits_for_clock && std::exchange(is_paced_, false);
  is_over_ = (has_all && !must_close_windows && !must_catch_up) || ending.sinks || should_stop();
  if (is_over_ && !ending.sinks)
    connection_.run(database::Connection::Intent::kMayWrite,
                    [&](const store::Transaction& transaction) { watch_.look(transaction, true); });
  return !is_over_;
}

bool Follower::may_try_again(const StoreError& error) {
  constexpr int kMostInARow = 5;
  if (!mode_.is_following || !std::string_view(error.what()).ends_with(shards::kRunItAgain) ||
      ++failed_rounds_ > kMostInARow)
    return false;
  // What a pipe has given cannot be read again.
  bool has_pipe = false;
  connection_.read([&](const store::Transaction& transaction) {
    for (const store::ObjectId id : transaction.objects().members(store::Objects::Group::kSources))
      has_pipe |= is_pipe(connectors::SourceSettings::of(*transaction.get(id)->definition).uri);
  });
  return !has_pipe;
}

void Follower::run() {
  while (round()) {
  }
}

Follower::Ending Follower::look_around(bool ends_refresh) {
  Ending ending{true, true};
  bool has_stream = false;
  bool has_sink = false;
  std::set<store::ObjectId> resting;
  StreamStatus status = totals_;
  store::Time watermark = store::kEndOfTime;
  connection_.run(database::Connection::Intent::kMayWrite, [&](const store::Transaction& transaction) {
    std::vector<store::ObjectId> ids = transaction.objects().members(store::Objects::Group::kSinks);
    std::ranges::copy(transaction.objects().members(store::Objects::Group::kSources),
                      std::back_inserter(ids));
    for (const store::ObjectId id : ids) {
      if (connection_.left_out().contains(id)) continue;
      const store::ObjectPtr object = transaction.get(id);
      if (object->kind().is<store::Sink>()) {
        has_sink = true;
        ending.sinks &= connection_.endpoints().sink(*object).is_closed();
        status.rows_out += run_->rows_read_by(id);
      } else {
        const streams::SourceReader& reader = connection_.endpoints().source(*object);
        const connectors::Input::Backlog backlog = reader.backlog();
        if (reader.settings().mode != connectors::SourceSettings::Mode::kFixed) {
          has_stream = true;
          ending.sources &= backlog.is_last;
        }
        if (ends_refresh && lets_rest(id, reader.settings())) resting.insert(id);
        ending.has_pipe |= is_pipe(reader.settings().uri);
        status.rows_in += run_->rows_read_by(id);
        status.lag_bytes += backlog.bytes;
        status.lag_messages += backlog.messages;
        if (store::time_column(*object->definition))
          watermark = std::min(watermark, object->contents.timeline.watermark);
      }
    }
    ending.waits_for_clock = ending.sources && database::waits_for_clock(transaction);
    watch_.look(transaction, false);
  });
  if (watermark != store::kNoTime && watermark != store::kEndOfTime)
    status.watermark = store::describe_time(watermark);
  if (ends_refresh) totals_ = {status.rows_in, status.rows_out};
  if (ends_refresh) resting_ = std::move(resting);
  if (options_.on_status) options_.on_status(status);
  ending.sources &= !options_.is_endless && (has_stream || !ending.waits_for_clock);
  ending.sinks &= has_sink && !options_.is_endless;
  return ending;
}

bool Follower::lets_rest(store::ObjectId source, const connectors::SourceSettings& settings) {
  const bool is_elsewhere = settings.is_plugged() || settings.reads_objects();
  // Rows that are held back must be read again by each refresh.
  if (!(is_elsewhere || settings.poll_interval) || is_held_back_ || run_->rows_read_by(source) > 0)
    return false;
  if (!resting_.contains(source)) quiet_[source] = {SteadyClock::now(), idle_work_};
  const auto& [since, work] = quiet_.at(source);
  const SteadyClock::duration rest = std::max<SteadyClock::duration>(4 * work, kShortestRest);
  const auto waited = std::chrono::duration_cast<std::chrono::microseconds>(SteadyClock::now() - since);
  return settings.poll_interval ? waited.count() < *settings.poll_interval : waited < rest;
}

void Follower::pause() const {
  // Neither listing a large folder again and again, nor reading rows that are held back, should keep a core
  // busy.
  const SteadyClock::duration rest = std::max<SteadyClock::duration>(4 * idle_work_, kShortestPause);
  const auto until =
      SteadyClock::now() + (is_held_back_ ? rest : std::min<SteadyClock::duration>(rest, kLongestPause));
  while (SteadyClock::now() < until && !(options_.should_stop && options_.should_stop())) {
    connection_.check_interrupt();
    std::this_thread::sleep_for(kShortestPause);
  }
}

}  // namespace deltaic::jobs

void deltaic::Store::follow(const FollowOptions& options) try {
  const Impl::Following following(*impl_);
  FollowOptions until_closed = options;
  until_closed.should_stop = [&] {
    return impl_->is_closing || (options.should_stop && options.should_stop());
  };
  jobs::Follower(*following.connection, until_closed, {.is_following = true}).run();
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}
