#include "wire/sessions/control.hpp"

#include "wire/protocol/refusal.hpp"

namespace deltaic::wire {

Control::Running::Running(Control& control, database::Connection& connection,
                          std::chrono::milliseconds timeout)
    : control_(control) {
  const std::scoped_lock lock(control.mutex_);
  if (control.cause_ >= Cause::kHangUp) control.check();
  control.cause_ = Cause::kNone;
  control.connection_ = &connection;
  control.deadline_ = timeout.count() > 0 ? std::chrono::steady_clock::now() + timeout : Deadline::max();
}

Control::Running::~Running() {
  const std::scoped_lock lock(control_.mutex_);
  if (control_.cause_ != Cause::kNone && control_.connection_ != nullptr)
    control_.connection_->clear_interrupt();
  control_.connection_ = nullptr;
}

void Control::stop(Cause cause) {
  const std::scoped_lock lock(mutex_);
  if (connection_ == nullptr && cause != Cause::kShutdown) return;
  cause_ = std::max<Cause>(cause_, cause);
  if (connection_ != nullptr) connection_->interrupt();
  if (bell_ != nullptr) bell_->ring();
}

void Control::look(Deadline now) {
  const std::scoped_lock lock(mutex_);
  if (connection_ == nullptr || (cause_ == Cause::kNone && now < deadline_)) return;
  if (cause_ == Cause::kNone) cause_ = Cause::kTimeout;
  connection_->interrupt();
  if (bell_ != nullptr) bell_->ring();
}

bool Control::is_running() const {
  const std::scoped_lock lock(mutex_);
  return connection_ != nullptr;
}

void Control::without_connection(const std::function<database::Connection&()>& replace) {
  std::unique_lock lock(mutex_);
  connection_ = nullptr;
  lock.unlock();
  database::Connection& connection = replace();
  lock.lock();
  connection_ = &connection;
}

void Control::check() const {
  switch (cause_) {
    case Cause::kNone:
      return;
    case Cause::kCancel:
      throw Refusal(state::kCanceled, "the statement was canceled, as the client asked");
    case Cause::kTimeout:
      throw Refusal(state::kCanceled, "the statement was canceled, as it ran past statement_timeout");
    case Cause::kHangUp:
      throw Disconnected{};
    case Cause::kShutdown:
      throw FatalRefusal(state::kShutdown, "the server is stopping");
  }
}

void Control::wait(const subscriptions::Bell& bell) {
  std::unique_lock lock(mutex_);
  check();
  bell_ = &bell;
  lock.unlock();
  bell.wait(std::nullopt);
  lock.lock();
  bell_ = nullptr;
  check();
}

}  // namespace deltaic::wire
