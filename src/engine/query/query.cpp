#include "deltaic/query.hpp"

#include "connectors/uri.hpp"
#include "engine/query/batch.hpp"
#include "engine/query/job.hpp"
#include "engine/result_builder.hpp"
#include "engine/store_impl.hpp"
#include "engine/streams/follower.hpp"
#include "engine/streams/sinks.hpp"

namespace deltaic {

using engine::Session;

struct QueryStream::Impl {
  /// In one batch of `next`.
  static constexpr std::uint64_t kMostRows = 1'000'000;

  Impl(Query given, FollowOptions follow_options)
      : query(std::move(given)),
        options(std::move(follow_options)),
        store(query.checkpoint ? Store::open(*query.checkpoint) : Store::temporary()) {
    if (query.follow && query.is_final) throw QueryError("an input that is final cannot be followed");
    store.on_warning(query.on_warning);
  }

  bool is_batch() const { return !query.follow && !query.checkpoint; }

  /// Sets up the job, unless that has been done. It does not if it is told to stop first.
  void start(Session& session, bool feeds_sink) {
    if (std::exchange(has_started, true)) return;
    if (!feeds_sink) query.sink = {connectors::kStandardStream};
    try {
      const engine::JobScope scope(session, options, {query.follow, query.is_final});
      sink = engine::set_up_job(session, query);
    } catch (const Interrupted&) {
      if (options.should_stop && options.should_stop()) return;
      throw;
    }
    follower.emplace(session, options,
                     engine::Follower::Mode{query.follow, query.is_final, !query.checkpoint, feeds_sink});
  }

  /// The caller takes the place of the sink's output.
  Result take_rows(Session& session, std::uint64_t most) {
    std::optional<Result> result;
    session.run(Session::Intent::kMayWrite, [&](const store::Transaction& transaction) {
      const store::ObjectPtr object = transaction.get(sink);
      const engine::OwedRows owed(transaction, *object);
      engine::ResultBuilder rows(session.context(), owed.names(), owed.types());
      if (const store::Position stop = owed.stop_after(most);
          stop != object->progress.cursors.front().position) {
        owed.read(stop, [&](duckdb::DataChunk& chunk, bool /*deletes*/) { rows.add(chunk); });
        taken = stop;
      }
      result = rows.finish();
    });
    return *result;
  }

  void confirm_taken(Session& session) {
    if (!taken) return;
    session.run(Session::Intent::kWrites,
                [&](store::Transaction& transaction) { engine::move_cursor(transaction, sink, *taken); });
    taken.reset();
  }

  Query query;
  FollowOptions options;
  Store store;
  bool has_started = false;
  store::ObjectId sink = 0;
  std::optional<engine::Follower> follower;
  /// The end of the rows that were handed out last.
  std::optional<store::Position> taken;
};

QueryStream::QueryStream(Query query, FollowOptions options)
    : impl_(std::make_unique<Impl>(std::move(query), std::move(options))) {}

QueryStream::QueryStream(QueryStream&&) noexcept = default;

QueryStream::~QueryStream() = default;

Store& QueryStream::store() { return impl_->store; }

void QueryStream::run() {
  impl_->store.impl_->call([&](Session& session) {
    if (impl_->is_batch())
      return engine::write_answer(session, *engine::batch_answer(session, impl_->query, impl_->options),
                                  impl_->query.sink);
    impl_->start(session, true);
    if (impl_->follower) impl_->follower->run();
  });
}

std::optional<Result> QueryStream::next() {
  if (impl_->is_batch()) return std::exchange(impl_->has_started, true) ? std::nullopt : std::optional(all());
  return impl_->store.impl_->call([&](Session& session) -> std::optional<Result> {
    impl_->start(session, false);
    for (bool has_more = impl_->follower.has_value(); has_more;) {
      impl_->confirm_taken(session);
      has_more = impl_->follower->round();
      if (Result rows = impl_->take_rows(session, Impl::kMostRows); rows.row_count() > 0) return rows;
    }
    impl_->confirm_taken(session);
    return std::nullopt;
  });
}

Result QueryStream::all() {
  if (impl_->query.follow) throw QueryError("a query that follows has no end; take its rows as they come");
  return impl_->store.impl_->call([&](Session& session) {
    if (impl_->is_batch()) return Result(engine::batch_answer(session, impl_->query, impl_->options));
    impl_->start(session, false);
    if (!impl_->follower) throw Interrupted("interrupted");
    impl_->follower->run();
    Result rows = impl_->take_rows(session, kAllRows);
    impl_->confirm_taken(session);
    return rows;
  });
}

Result query(Query query) { return QueryStream(std::move(query)).all(); }

}  // namespace deltaic
