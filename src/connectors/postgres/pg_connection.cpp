#include "connectors/postgres/pg_connection.hpp"

#include <libpq-fe.h>
#include <poll.h>

#include "connectors/contract/settings.hpp"
#include "connectors/formats/encoding.hpp"
#include "deltaic/text.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::chrono::milliseconds kBetweenStopChecks{50};
constexpr int kOldestServer = 130000;

constexpr const char* kSessionSettings =
    "SET DateStyle = ISO; SET IntervalStyle = iso_8601; SET TimeZone = UTC; SET extra_float_digits = 3; "
    "SET bytea_output = hex; SET lc_monetary = 'C'; SET standard_conforming_strings = on; "
    "SET row_security = off; SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0; "
    "SET default_transaction_isolation = 'read committed'; SET jit = off";

/// libpq ends each line of a message, and indents those that give advice.
std::string on_one_line(const char* message) {
  duckdb::vector<std::string> lines = duckdb::StringUtil::Split(as_utf8(message), '\n');
  for (std::string& line : lines) duckdb::StringUtil::Trim(line);
  return duckdb::StringUtil::Join(lines, " ");
}

std::vector<const char*> pointers_to(const PgConnection::Parameters& parameters) {
  std::vector<const char*> pointers;
  for (const std::string& parameter : parameters) pointers.push_back(parameter.c_str());
  return pointers;
}

}  // namespace

PgRows::PgRows(pg_result* result) : result_(result, PQclear) {}

std::size_t PgRows::size() const { return PQntuples(result_.get()); }

std::uint64_t PgRows::affected() const { return std::strtoull(PQcmdTuples(result_.get()), nullptr, 10); }

std::string PgRows::text(std::size_t row, int column) const {
  const char* value = PQgetvalue(result_.get(), static_cast<int>(row), column);
  return value != nullptr ? value : "";
}

PgConnection::PgConnection(const PgAddress& address, std::function<void()> check_stop, Use use)
    : uri_(address.uri),
      check_stop_(std::move(check_stop)),
      connection_(nullptr, PQfinish),
      copied_(nullptr, PQfreemem) {
  connect(address, use);
  PQsetNoticeProcessor(connection_.get(), [](void*, const char*) {}, nullptr);
  if (version() < kOldestServer) throw InputError(uri_ + " is older than PostgreSQL 13; upgrade it");
  run(kSessionSettings);
}

PgConnection::~PgConnection() {
  // The server would not notice that we have gone while it waits for a lock.
  if (!is_running_ || PQstatus(connection_.get()) != CONNECTION_OK) return;
  const std::unique_ptr<PGcancel, void (*)(PGcancel*)> cancel(PQgetCancel(connection_.get()), PQfreeCancel);
  std::array<char, 256> unused{};
  if (cancel) PQcancel(cancel.get(), unused.data(), unused.size());
}

void PgConnection::connect(const PgAddress& address, Use use) {
  const std::string password = resolve_setting("password", address.password);
  // The address overrides what comes before it. libpq passes over what is empty.
  const std::vector<std::pair<const char*, const char*>> settings{
      {"connect_timeout", std::getenv("PGCONNECT_TIMEOUT") != nullptr ? "" : "10"},
      {"keepalives_idle", "30"},
      {"keepalives_interval", "10"},
      {"keepalives_count", "3"},
      {"fallback_application_name", "deltaic"},
      {"dbname", uri_.c_str()},
      {"password", password.c_str()},
      {"client_encoding", "UTF8"},
      {"replication", use == Use::kReplication ? "database" : "false"},
      {nullptr, nullptr}};
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& [name, value] : settings) {
    names.push_back(name);
    values.push_back(value);
  }
  for (bool has_answered = false;; has_answered = true) {
    const auto start = std::chrono::steady_clock::now();
    connection_.reset(PQconnectdbParams(names.data(), values.data(), 1));
    if (PQstatus(connection_.get()) == CONNECTION_OK) return;
    const std::string message =
        "cannot connect to " + uri_ + ": " + on_one_line(PQerrorMessage(connection_.get()));
    const bool was_silent = std::chrono::steady_clock::now() - start > std::chrono::seconds(1);
    const PGPing ping = was_silent ? PQPING_NO_RESPONSE : PQpingParams(names.data(), values.data(), 1);
    if (ping == PQPING_NO_RESPONSE || ping == PQPING_REJECT) throw Unreachable(message);
    // It may have come up between the two calls.
    if (!has_answered) continue;
    const bool lacks_password = PQconnectionNeedsPassword(connection_.get()) != 0;
    throw InputError(message + (lacks_password ? "; set password = 'env:NAME', or use ~/.pgpass" : ""));
  }
}

PgRows PgConnection::run(const std::string& sql, const Parameters& parameters) {
  if (parameters.empty()) return finish(PQsendQuery(connection_.get(), sql.c_str()) != 0);
  return finish(PQsendQueryParams(connection_.get(), sql.c_str(), static_cast<int>(parameters.size()),
                                  nullptr, pointers_to(parameters).data(), nullptr, nullptr, 0) != 0);
}

PgRows PgConnection::run_prepared(const std::string& sql, const Parameters& parameters) {
  auto known = prepared_.find(sql);
  if (known == prepared_.end()) {
    const std::string name = "deltaic_" + std::to_string(prepared_.size());
    finish(PQsendPrepare(connection_.get(), name.c_str(), sql.c_str(), 0, nullptr) != 0);
    known = prepared_.emplace(sql, name).first;
  }
  return finish(PQsendQueryPrepared(connection_.get(), known->second.c_str(),
                                    static_cast<int>(parameters.size()), pointers_to(parameters).data(),
                                    nullptr, nullptr, 0) != 0);
}

bool PgConnection::wait(std::chrono::milliseconds patience) {
  pollfd socket{PQsocket(connection_.get()), POLLIN, 0};
  if (socket.fd < 0) fail(nullptr);
  if (poll(&socket, 1, static_cast<int>(patience.count())) <= 0) {
    if (check_stop_) check_stop_();
    return false;
  }
  if (PQconsumeInput(connection_.get()) == 0) fail(nullptr);
  return true;
}

PgRows PgConnection::finish(bool was_sent) {
  if (!was_sent) fail(nullptr);
  is_running_ = true;
  PgRows last(nullptr);
  const pg_result* failure = nullptr;
  for (bool is_copy = false; !is_copy;) {
    while (PQisBusy(connection_.get()) != 0) wait(kBetweenStopChecks);
    pg_result* result = PQgetResult(connection_.get());
    if (result == nullptr) break;
    const PgRows owner(result);
    const ExecStatusType status = PQresultStatus(result);
    is_copy = status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH;
    if (failure != nullptr) continue;
    last = owner;
    if (status == PGRES_FATAL_ERROR) failure = result;
  }
  is_running_ = false;
  if (failure != nullptr) fail(failure);
  return last;
}

PgConnection::Copied PgConnection::receive(std::chrono::milliseconds patience) {
  for (;;) {
    char* bytes = nullptr;
    const int size = PQgetCopyData(connection_.get(), &bytes, 1);
    copied_.reset(bytes);
    if (size > 0) return {{bytes, static_cast<std::size_t>(size)}};
    if (size < 0) {
      finish(size == -1);
      return {.is_end = true};
    }
    if (!wait(patience)) return {};
  }
}

void PgConnection::send(std::string_view bytes) {
  if (PQputCopyData(connection_.get(), bytes.data(), static_cast<int>(bytes.size())) != 1 ||
      PQflush(connection_.get()) != 0)
    fail(nullptr);
}

PgRows PgConnection::end_copy() { return finish(PQputCopyEnd(connection_.get(), nullptr) == 1); }

void PgConnection::leave_copy(std::chrono::milliseconds patience) try {
  check_stop_ = nullptr;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  if (PQputCopyEnd(connection_.get(), nullptr) != 1) return;
  for (int size = 0; size >= 0 && std::chrono::steady_clock::now() < deadline;) {
    char* bytes = nullptr;
    size = PQgetCopyData(connection_.get(), &bytes, 1);
    copied_.reset(bytes);
    if (size == 0) wait(patience);
  }
} catch (const InputError&) {
  return;
}

void PgConnection::fail(const pg_result* result) const {
  const auto field = [&](int code) {
    const char* text = PQresultErrorField(result, code);
    return on_one_line(text != nullptr ? text : "");
  };
  const std::string state = field(PG_DIAG_SQLSTATE);
  // These classes are those of a broken connection and of a shutdown.
  if (state.empty() || state.starts_with("08") || state.starts_with("57P")) {
    const std::string cause =
        state.empty() ? on_one_line(PQerrorMessage(connection_.get())) : field(PG_DIAG_MESSAGE_PRIMARY);
    throw Unreachable("lost the connection to " + uri_ + ": " + cause);
  }
  std::string message = uri_ + ": " + field(PG_DIAG_MESSAGE_PRIMARY);
  for (const int code : {PG_DIAG_MESSAGE_DETAIL, PG_DIAG_MESSAGE_HINT}) {
    if (const std::string more = field(code); !more.empty()) message += " (" + more + ")";
  }
  throw PgError(message, state);
}

std::string PgConnection::user() const { return PQuser(connection_.get()); }

std::string PgConnection::database() const { return PQdb(connection_.get()); }

int PgConnection::process() const { return PQbackendPID(connection_.get()); }

int PgConnection::version() const { return PQserverVersion(connection_.get()); }

void append_pg_element(std::string_view element, std::string& array) {
  array += '"';
  for (const char c : element) array.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
  array += '"';
}

std::string pg_array(std::span<const std::string> elements) {
  std::string text;
  for (const std::string& element : elements) append_pg_element(element, text += text.empty() ? "" : ",");
  return '{' + text + '}';
}

std::string pg_list(std::span<const std::string> items) {
  return duckdb::StringUtil::Join(duckdb::vector<std::string>(items.begin(), items.end()), ", ");
}

std::string pg_identifiers(std::span<const std::string> names) {
  std::vector<std::string> quoted;
  for (const std::string& name : names) quoted.push_back(sql_identifier(name));
  return pg_list(quoted);
}

}  // namespace deltaic::connectors
