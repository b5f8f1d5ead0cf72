#pragma once

#include <charconv>
#include <chrono>
#include <span>

#include "connectors/contract/surroundings.hpp"

struct pg_conn;
struct pg_result;

namespace deltaic::connectors {

/// Something that the server has refused.
class PgError : public InputError {
 public:
  PgError(const std::string& message, std::string sql_state)
      : InputError(message), state(std::move(sql_state)) {}

  static constexpr std::string_view kNoTable = "42P01";
  static constexpr std::string_view kNoRight = "42501";
  static constexpr std::string_view kNoObject = "42704";
  static constexpr std::string_view kInUse = "55006";
  static constexpr std::string_view kLocked = "55P03";
  static constexpr std::string_view kOverLimit = "53400";

  std::string state;
};

/// The answer to a statement, as text. NULL is empty.
class PgRows {
 public:
  explicit PgRows(pg_result* result);

  std::size_t size() const;
  /// How many rows the statement has written or deleted.
  std::uint64_t affected() const;
  std::string text(std::size_t row, int column) const;
  bool flag(std::size_t row, int column) const { return text(row, column) == "t"; }
  std::int64_t number(std::size_t row, int column) const {
    const std::string digits = text(row, column);
    std::int64_t value = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return value;
  }

 private:
  std::shared_ptr<pg_result> result_;
};

struct PgAddress {
  std::string uri;
  /// As the option was given, or empty.
  std::string password;
};

/// A session whose values have the same text whatever the server's defaults are. A server that is away, or
/// goes away, is `Unreachable`.
class PgConnection {
 public:
  enum class Use : std::uint8_t { kSql, kReplication };
  using Parameters = std::vector<std::string>;

  /// `check_stop` is called while it waits, and may be empty.
  PgConnection(const PgAddress& address, std::function<void()> check_stop, Use use = Use::kSql);
  PgConnection(const PgConnection&) = delete;
  PgConnection& operator=(const PgConnection&) = delete;
  ~PgConnection();

  /// Without parameters it may be several statements, and gives the last one's answer. It may start a copy.
  PgRows run(const std::string& sql, const Parameters& parameters = {});
  /// The same for one that is run again and again, and so is planned only once.
  PgRows run_prepared(const std::string& sql, const Parameters& parameters);

  struct Copied {
    /// Lent until the next call. Empty if nothing came in time.
    std::string_view bytes;
    bool is_end = false;
  };
  /// The next row or message of a copy from the server.
  Copied receive(std::chrono::milliseconds patience);
  void send(std::string_view bytes);
  /// Ends a copy to the server.
  PgRows end_copy();
  /// Ends a copy in both directions, and waits a little for the server to agree. It never throws.
  void leave_copy(std::chrono::milliseconds patience);

  const std::string& uri() const { return uri_; }
  std::string user() const;
  std::string database() const;
  int process() const;
  /// Such as 150018.
  int version() const;

 private:
  void connect(const PgAddress& address, Use use);
  /// Whether anything came.
  bool wait(std::chrono::milliseconds patience);
  PgRows finish(bool was_sent);
  [[noreturn]] void fail(const pg_result* result) const;

  std::string uri_;
  std::function<void()> check_stop_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
  std::unique_ptr<char, void (*)(void*)> copied_;
  std::map<std::string, std::string> prepared_;
  bool is_running_ = false;
};

/// With its quotes.
void append_pg_element(std::string_view element, std::string& array);
/// The text of an array, for a parameter.
std::string pg_array(std::span<const std::string> elements);
/// Each with commas between.
std::string pg_list(std::span<const std::string> items);
std::string pg_identifiers(std::span<const std::string> names);

}  // namespace deltaic::connectors
