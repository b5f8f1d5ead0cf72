#include "wire/sessions/sql_port.hpp"

#include <list>

#include "wire/sessions/login.hpp"
#include "wire/sessions/session.hpp"

namespace deltaic::wire {
namespace {

using SteadyClock = std::chrono::steady_clock;

/// Beside the sessions. So a client that is one too many can be told so, and a cancel gets through.
constexpr std::size_t kMostLoggingIn = 64;
/// Timeouts are as exact as this.
constexpr std::chrono::milliseconds kBetweenLooks{20};
constexpr std::chrono::milliseconds kBetweenProbes{500};
constexpr std::chrono::seconds kLastWords{1};

struct Visitor {
  explicit Visitor(Socket given) : socket(std::move(given)) {}

  Socket socket;
  Control control;
  /// What a cancel must bring. Set, under the port's mutex, once it has a place among the sessions.
  std::optional<CancelRequest> key;
  std::atomic<bool> has_left = false;
  std::jthread thread;
};

void say_last(Link& link, const FatalRefusal& refusal) try {
  put_error(link.out(), refusal);
  link.flush(kLastWords);
} catch (const Disconnected&) {
  return;
}

}  // namespace

class SqlPort::Impl {
 public:
  Impl(const ServeOptions& options, Finder find_database)
      : port(options.host, options.sql_port.value(), options.tls_certificate, options.tls_key),
        options_(options),
        find_database_(std::move(find_database)),
        passwords_(options) {
    served();
  }

  void run() {
    for (auto next_probe = SteadyClock::now(); !is_stopping;) {
      bell.wait(visitors_.empty() ? std::nullopt : std::optional(kBetweenLooks), port.descriptor());
      while (std::optional<Socket> socket = port.accept()) admit(std::move(*socket));
      const auto now = SteadyClock::now();
      const bool probes = now >= next_probe;
      if (probes) next_probe = now + kBetweenProbes;
      look_at_visitors([&](Visitor& visitor) {
        if (probes && visitor.control.is_running() && visitor.socket.has_hung_up())
          visitor.control.stop(Control::Cause::kHangUp);
        visitor.control.look(now);
      });
    }
    for (const auto start = SteadyClock::now(); !visitors_.empty();
         std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      look_at_visitors([&](Visitor& visitor) {
        visitor.control.stop(Control::Cause::kShutdown);
        visitor.socket.shut_down(SteadyClock::now() - start > kLastWords);
      });
    }
  }

  Port port;
  subscriptions::Bell bell;
  std::atomic<bool> is_stopping = false;

 private:
  void look_at_visitors(const std::function<void(Visitor&)>& look) {
    const std::scoped_lock lock(mutex_);
    visitors_.remove_if([](const Visitor& visitor) { return visitor.has_left.load(); });
    std::ranges::for_each(visitors_, look);
  }

  FatalRefusal too_many() const {
    return {state::kTooManyConnections, "too many connections: the limit is " +
                                            std::to_string(options_.most_connections) +
                                            "; see --max-connections"};
  }

  void admit(Socket socket) {
    const std::scoped_lock lock(mutex_);
    if (visitors_.size() < options_.most_connections + kMostLoggingIn) {
      Visitor& visitor = visitors_.emplace_back(std::move(socket));
      try {
        visitor.thread = std::jthread([this, &visitor] { attend(visitor); });
      } catch (const std::system_error&) {
        visitors_.pop_back();
      }
      return;
    }
    Link link(socket);
    say_last(link, too_many());
  }

  void attend(Visitor& visitor) {
    Link link(visitor.socket);
    try {
      try {
        converse(visitor, link);
      } catch (const Disconnected&) {
        if (is_stopping) visitor.control.check();
      }
    } catch (const Disconnected&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
    } catch (const TimedOut&) {
      say_last(link, {state::kCanceled, duckdb::StringUtil::Format("the login took more than %g s",
                                                                   options_.login_timeout.count())});
    } catch (const std::exception& error) {
      say_last(link, {state_of(error), error.what()});
    }
    {
      const std::scoped_lock lock(mutex_);
      visitor.key.reset();
    }
    visitor.socket.shut_down(true);
    visitor.has_left = true;
  }

  void converse(Visitor& visitor, Link& link) {
    const Deadline deadline =
        SteadyClock::now() + std::chrono::ceil<SteadyClock::duration>(options_.login_timeout);
    auto opening = open_link(link, deadline);
    if (const auto* request = std::get_if<CancelRequest>(&opening)) return cancel(*request);
    Startup& startup = std::get<Startup>(opening);
    const std::string& user = startup.parameters["user"];
    passwords_.check(link, user, deadline);
    const CancelRequest key = take_place(visitor);

    Client client(link, visitor.control, served(), options_, user, !options_.write || user == kReadingUser);
    client.settings.set("deltaic.process", std::to_string(key.process));
    apply_startup(startup, client.settings);
    client.settings.apply(client.connection());
    put_message(link.out(), 'K', [&] {
      put(link.out(), key.process);
      put(link.out(), key.secret);
    });
    run_session(client);
  }

  CancelRequest take_place(Visitor& visitor) {
    const std::string secret = random_bytes(4);
    const std::scoped_lock lock(mutex_);
    const std::size_t sessions =
        std::ranges::count_if(visitors_, [](const Visitor& other) { return other.key.has_value(); });
    if (sessions >= options_.most_connections) throw too_many();
    return visitor.key.emplace(CancelRequest{last_process_ = last_process_ % INT32_MAX + 1,
                                             ByteReader(secret).number<std::uint32_t>()});
  }

  void cancel(const CancelRequest& request) {
    const std::scoped_lock lock(mutex_);
    for (Visitor& visitor : visitors_) {
      if (visitor.key && visitor.key->process == request.process && visitor.key->secret == request.secret)
        visitor.control.stop(Control::Cause::kCancel);
    }
  }

  std::shared_ptr<const Served> served() {
    std::shared_ptr<database::Database> database = find_database_();
    const std::scoped_lock lock(serving_);
    if (!served_ || served_->database != database)
      served_ = std::make_shared<const Served>(std::move(database), options_);
    return served_;
  }

  const ServeOptions& options_;
  Finder find_database_;
  Passwords passwords_;
  std::mutex serving_;
  std::shared_ptr<const Served> served_;
  std::mutex mutex_;
  /// Only `run` changes the list.
  std::list<Visitor> visitors_;
  std::uint32_t last_process_ = 0;
};

SqlPort::SqlPort(const ServeOptions& options, Finder find_database)
    : impl_(std::make_unique<Impl>(options, std::move(find_database))) {}

SqlPort::~SqlPort() = default;

int SqlPort::number() const { return impl_->port.number(); }

void SqlPort::run() { impl_->run(); }

void SqlPort::stop() {
  impl_->is_stopping = true;
  impl_->bell.ring();
}

}  // namespace deltaic::wire
