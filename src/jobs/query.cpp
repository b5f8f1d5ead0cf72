#include "deltaic/query.hpp"

#include "base/sizes.hpp"
#include "connectors/contract/uri.hpp"
#include "database/result_builder.hpp"
#include "database/result_data.hpp"
#include "database/store_impl.hpp"
#include "jobs/batch.hpp"
#include "jobs/follower.hpp"
#include "jobs/job.hpp"
#include "streams/sinks/owed_rows.hpp"

namespace deltaic {

using database::Connection;

struct QueryStream::Impl {
  Impl(Query given, FollowOptions follow_options)
      : query(std::move(given)),
        options(std::move(follow_options)),
        store(
            std::make_shared<Store>(query.checkpoint ? Store::open(*query.checkpoint) : Store::temporary())) {
    if (query.follow && query.is_final) throw QueryError("an input that is final cannot be followed");
    store->on_warning(query.on_warning);
  }

  bool is_batch() const { return !query.follow && !query.checkpoint; }

  /// Sets up the job, unless that has been done. It does not if it is told to stop first.
  void start(database::Connection& connection, bool feeds_sink) {
    if (std::exchange(has_started, true)) return;
    if (!feeds_sink) query.sink = {connectors::kStandardStream};
    try {
      const jobs::JobScope scope(connection, options, {query.follow, query.is_final});
      const Connection::KeptTurn turn(connection, Connection::Intent::kWrites);
      if (!connection.database().job.expired())
        throw StoreError("the checkpoint " + connection.storage().folder().string() +
                         " is being written by another query of this process; close that first");
      connection.database().job = store;
      sink = jobs::set_up_job(connection, query);
    } catch (const Interrupted&) {
      if (options.should_stop && options.should_stop()) return;
      throw;
    }
    follower.emplace(connection, options,
                     jobs::Follower::Mode{query.follow, query.is_final, !query.checkpoint, feeds_sink});
  }

  /// The caller takes the place of the sink's output. A change that must be netted comes in one piece.
  Result take_rows(database::Connection& connection, std::uint64_t most) {
    std::optional<database::ResultBuilder> rows;
    connection.read([&](const store::Transaction& transaction) {
      const store::ObjectPtr object = transaction.get(sink);
      const store::InputCursor& cursor = object->progress.cursors.front();
      streams::Shipment shipment = streams::next_shipment(transaction, *object, std::nullopt);
      if (const store::Position& from = cursor.position;
          transaction.get(cursor.input)->has_only_grown_since(from) &&
          std::cmp_greater(shipment.stop.next_row_id - from.next_row_id, most))
        shipment.stop = {from.changed_rows + most, from.next_row_id + static_cast<store::RowId>(most)};
      streams::OwedRows owed(transaction, *object, shipment);
      rows.emplace(connection.context(), owed.names(), owed.types());
      owed.read(transaction, kAllRows, [&](duckdb::DataChunk& chunk, bool /*deletes*/) { rows->add(chunk); });
      if (shipment.stop != cursor.position) taken = shipment.stop;
    });
    return rows->finish();
  }

  /// Has the checkpoint count the rows as taken once they are read. It may be closed by then, or have moved
  /// on.
  void confirm_when_read(Result& rows) {
    rows.data_->on_read = [folder = std::filesystem::absolute(query.checkpoint.value()), id = sink,
                           to = taken.value(), open = std::weak_ptr(store)] {
      if (!exists(folder)) return;
      const auto checkpoint = open.expired() ? std::make_shared<Store>(Store::open(folder)) : open.lock();
      checkpoint->impl_->call([&](database::Connection& connection) {
        connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
          const store::ObjectPtr reader = transaction.find(id);
          if (reader && reader->progress.cursors.front().position.changed_rows < to.changed_rows)
            streams::move_cursor(transaction, id, to);
        });
      });
    };
  }

  void confirm_taken(database::Connection& connection) {
    if (!taken) return;
    connection.run(database::Connection::Intent::kWrites,
                   [&](store::Transaction& transaction) { streams::move_cursor(transaction, sink, *taken); });
    taken.reset();
  }

  Query query;
  FollowOptions options;
  std::shared_ptr<Store> store;
  bool has_started = false;
  store::ObjectId sink = 0;
  std::optional<jobs::Follower> follower;
  /// The end of the rows that were handed out last.
  std::optional<store::Position> taken;
};

QueryStream::QueryStream(Query query, FollowOptions options)
    : impl_(std::make_unique<Impl>(std::move(query), std::move(options))) {}

QueryStream::QueryStream(QueryStream&&) noexcept = default;

QueryStream::~QueryStream() = default;

Store& QueryStream::store() { return *impl_->store; }

void QueryStream::run() {
  impl_->store->impl_->call([&](database::Connection& connection) {
    if (impl_->is_batch())
      return jobs::write_answer(connection, *jobs::batch_answer(connection, impl_->query, impl_->options),
                                impl_->query.sink);
    impl_->start(connection, true);
    if (impl_->follower) impl_->follower->run();
  });
}

std::optional<Result> QueryStream::next() {
  if (impl_->is_batch()) return std::exchange(impl_->has_started, true) ? std::nullopt : std::optional(all());
  return impl_->store->impl_->call([&](database::Connection& connection) -> std::optional<Result> {
    impl_->start(connection, false);
    for (bool has_more = impl_->follower.has_value(); has_more;) {
      impl_->confirm_taken(connection);
      has_more = impl_->follower->round();
      if (Result rows = impl_->take_rows(connection, 2 * sizes().delivery_rows); rows.row_count() > 0)
        return rows;
    }
    impl_->confirm_taken(connection);
    return std::nullopt;
  });
}

Result QueryStream::all() {
  if (impl_->query.follow) throw QueryError("a query that follows has no end; take its rows as they come");
  return impl_->store->impl_->call([&](database::Connection& connection) {
    if (impl_->is_batch()) return Result(jobs::batch_answer(connection, impl_->query, impl_->options));
    impl_->start(connection, false);
    if (!impl_->follower) throw Interrupted("interrupted");
    impl_->follower->run();
    Result rows = impl_->take_rows(connection, kAllRows);
    if (rows.row_count() > 0) {
      impl_->confirm_when_read(rows);
    } else {
      impl_->confirm_taken(connection);
    }
    return rows;
  });
}

Result query(Query query) { return QueryStream(std::move(query)).all(); }

}  // namespace deltaic
