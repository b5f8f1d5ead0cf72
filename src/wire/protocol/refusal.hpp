#pragma once

#include <string>

#include "deltaic/error.hpp"

namespace deltaic::wire {

/// Five characters, from the appendix on error codes in PostgreSQL's manual.
namespace state {
inline constexpr const char* kWarning = "01000";
inline constexpr const char* kProtocolViolation = "08P01";
inline constexpr const char* kNotSupported = "0A000";
inline constexpr const char* kOutOfRange = "22003";
inline constexpr const char* kNotUtf8 = "22021";
inline constexpr const char* kBadSetting = "22023";
inline constexpr const char* kBadText = "22P02";
inline constexpr const char* kBadBinary = "22P03";
inline constexpr const char* kBadCopy = "22P04";
inline constexpr const char* kInTransaction = "25001";
inline constexpr const char* kReadOnly = "25006";
inline constexpr const char* kNoTransaction = "25P01";
inline constexpr const char* kFailedTransaction = "25P02";
inline constexpr const char* kIdleInTransaction = "25P03";
inline constexpr const char* kNoSuchStatement = "26000";
inline constexpr const char* kNotAuthorized = "28000";
inline constexpr const char* kWrongPassword = "28P01";
inline constexpr const char* kNoSuchPortal = "34000";
inline constexpr const char* kNoSuchSavepoint = "3B001";
inline constexpr const char* kSyntax = "42601";
inline constexpr const char* kUnknownName = "42704";
inline constexpr const char* kPortalExists = "42P03";
inline constexpr const char* kStatementExists = "42P05";
inline constexpr const char* kTooManyConnections = "53300";
inline constexpr const char* kPastLimit = "54000";
inline constexpr const char* kCanceled = "57014";
inline constexpr const char* kShutdown = "57P01";
}  // namespace state

/// An error that knows its SQLSTATE.
class Refusal : public Error {
 public:
  Refusal(const char* state, const std::string& message) : Error(message), state_(state) {}
  const char* state() const { return state_; }

 private:
  const char* state_;
};

/// The connection ends after it.
class FatalRefusal : public Refusal {
 public:
  using Refusal::Refusal;
};

/// The client has gone, or cannot be reached any more.
struct Disconnected {};

/// Of any error of ours.
const char* state_of(const std::exception& error);

}  // namespace deltaic::wire
