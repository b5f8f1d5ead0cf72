/// The changes of a table or materialized view, as they are committed by any process.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "deltaic/store.hpp"

namespace deltaic {

/// The changes that a subscriber needs are not known: it has fallen behind retention, or its object has other
/// columns now or is gone. It must forget its rows, and subscribe without a version.
class DELTAIC_API ResumeError : public Error {
 public:
  using Error::Error;
};

/// For one thread at a time, unless a method says otherwise. However slowly it is read, it holds up nobody.
class DELTAIC_API Subscription {
 public:
  /// Without `since`, the first delta has all the current rows.
  Subscription(Store& store, const std::string& name, std::optional<std::uint64_t> since = {});
  Subscription(Subscription&&) noexcept;
  ~Subscription();

  /// The net change of the next version that has one. None if that has not come in time, or after `close`.
  std::optional<Delta> next(std::optional<std::chrono::duration<double>> timeout = {});
  /// For an event loop: once `next` has given nothing, this becomes readable when it may have more.
  int descriptor() const;
  /// These two are safe from any thread.
  void close();
  bool is_closed() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic
