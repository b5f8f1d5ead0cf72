#include "deltaic/subscription.hpp"

#include "database/delta.hpp"
#include "database/store_impl.hpp"
#include "subscriptions/feed.hpp"

namespace deltaic {

struct Subscription::Impl {
  Impl(database::Connection& connection, const std::string& name, std::optional<std::uint64_t> since)
      : storage(connection.storage()),
        feed(connection.shared_database(), sql::parse_name(name), since),
        context(connection.context().shared_from_this()) {}

  std::optional<Delta> take() {
    std::optional<subscriptions::Feed::Piece> piece = feed.next();
    if (!piece) return std::nullopt;
    database::DeltaBuilder delta(*context, feed.definition(), storage.scratch());
    const bool is_full = piece->is_full;
    const store::Version version = piece->version;
    for (; piece.value().rows; piece.emplace(feed.next().value())) delta.add(*piece->rows, !is_full);
    return delta.finish(is_full, version);
  }

  store::Storage& storage;
  subscriptions::Feed feed;
  duckdb::shared_ptr<duckdb::ClientContext> context;
  pid_t process = getpid();
  std::atomic<bool> is_closed = false;
  /// The rest of a version must not pass for all of it.
  std::exception_ptr failure;
};

Subscription::Subscription(Store& store, const std::string& name, std::optional<std::uint64_t> since)
    : impl_(store.impl_->call([&](database::Connection& connection) {
        return std::make_unique<Impl>(connection, name, since);
      })) {}

Subscription::Subscription(Subscription&&) noexcept = default;

Subscription::~Subscription() {
  // A forked child has none of its threads.
  if (impl_ && impl_->process != getpid()) static_cast<void>(impl_.release());
}

std::optional<Delta> Subscription::next(std::optional<std::chrono::duration<double>> timeout) {
  if (impl_->process != getpid()) throw StoreError("a forked child cannot use its parent's subscription");
  const auto start = std::chrono::steady_clock::now();
  while (!impl_->is_closed) {
    if (impl_->failure) std::rethrow_exception(impl_->failure);
    try {
      if (std::optional<Delta> delta = impl_->take()) return delta;
    } catch (...) {
      impl_->failure = std::current_exception();
      throw;
    }
    const auto left =
        timeout ? std::optional(*timeout - (std::chrono::steady_clock::now() - start)) : std::nullopt;
    if (impl_->is_closed || (left && left->count() <= 0)) break;
    impl_->feed.bell().wait(left);
  }
  return std::nullopt;
}

int Subscription::descriptor() const { return impl_->feed.bell().descriptor(); }

void Subscription::close() {
  impl_->is_closed = true;
  impl_->feed.bell().ring();
}

bool Subscription::is_closed() const { return impl_->is_closed; }

}  // namespace deltaic
