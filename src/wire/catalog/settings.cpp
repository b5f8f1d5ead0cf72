#include "wire/catalog/settings.hpp"

#include <charconv>

#include "database/confined_statements.hpp"
#include "database/script.hpp"
#include "deltaic/text.hpp"
#include "wire/protocol/messages.hpp"

namespace deltaic::wire {
namespace {

using duckdb::StringUtil;

struct KnownSetting {
  enum class Takes : std::uint8_t {
    kNothing,
    /// What starts with one of `spellings`, all of which mean its one value.
    kItsValue,
    kDuration,
    kFlag,
    /// One of `spellings`.
    kChoice,
    /// It changes nothing here.
    kAnything,
  };

  const char* name;
  const char* value;
  Takes takes = Takes::kNothing;
  std::string_view spellings;
};

using enum KnownSetting::Takes;
constexpr std::string_view kLevels = "serializable,repeatable read,read committed,read uncommitted";
constexpr std::array<KnownSetting, 27> kKnownSettings{{
    {"server_version", "15.0"},
    {"server_version_num", "150000"},
    {"server_encoding", "UTF8"},
    {"integer_datetimes", "on"},
    {"is_superuser", "off"},
    {"in_hot_standby", "off"},
    {"max_identifier_length", "255"},
    {"max_index_keys", "32"},
    {"default_table_access_method", "heap"},
    {"client_encoding", "UTF8", kItsValue, "utf8,utf-8,'utf-8',unicode,sql_ascii"},
    {"DateStyle", "ISO, MDY", kItsValue, "iso"},
    {"IntervalStyle", "postgres", kItsValue, "postgres"},
    {"bytea_output", "hex", kItsValue, "hex"},
    {"standard_conforming_strings", "on", kItsValue, "on,true"},
    {"transaction_isolation", "read committed", kChoice, kLevels},
    {"default_transaction_isolation", "read committed", kChoice, kLevels},
    {"transaction_read_only", "off", kFlag},
    {"statement_timeout", "0", kDuration},
    {"idle_in_transaction_session_timeout", "0", kDuration},
    {"default_transaction_read_only", "off", kFlag},
    {"application_name", "", kAnything},
    {"extra_float_digits", "1", kAnything},
    {"client_min_messages", "notice", kAnything},
    {"synchronous_commit", "on", kAnything},
    {"row_security", "on", kAnything},
    {"lock_timeout", "0", kDuration},
    {"jit", "off", kAnything},
}};

constexpr std::array kReportedSettings{"server_version",
                                       "server_encoding",
                                       "client_encoding",
                                       "application_name",
                                       "DateStyle",
                                       "IntervalStyle",
                                       "TimeZone",
                                       "integer_datetimes",
                                       "standard_conforming_strings",
                                       "is_superuser",
                                       "session_authorization",
                                       "default_transaction_read_only",
                                       "in_hot_standby"};

const KnownSetting* find_known(const std::string& name) {
  const auto* found = std::ranges::find_if(
      kKnownSettings, [&](const KnownSetting& known) { return StringUtil::CIEquals(name, known.name); });
  return found != kKnownSettings.end() ? found : nullptr;
}

/// A number of milliseconds, or of the unit after it.
std::optional<std::chrono::milliseconds> duration_of(const std::string& text) {
  static const std::map<std::string, double> kUnits{{"", 1},      {"us", 1e-3}, {"ms", 1},   {"s", 1e3},
                                                    {"min", 6e4}, {"h", 36e5},  {"d", 864e5}};
  double count = -1;
  const std::string unit = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  const auto factor = kUnits.find(StringUtil::Replace(unit, " ", ""));
  if (factor == kUnits.end() || std::isnan(count) || count < 0 || count * factor->second > INT32_MAX)
    return std::nullopt;
  return std::chrono::milliseconds(static_cast<std::int64_t>(std::ceil(count * factor->second)));
}

std::string checked_value(const KnownSetting& known, const std::string& value) {
  const std::string word = StringUtil::Lower(value);
  if (known.takes == kAnything || (known.takes == kDuration && duration_of(value))) return value;
  if (known.takes == kFlag && (word == "on" || word == "true" || word == "1")) return "on";
  if (known.takes == kFlag && (word == "off" || word == "false" || word == "0")) return "off";
  for (const std::string& spelling : StringUtil::Split(std::string(known.spellings), ',')) {
    if (known.takes == kChoice && word == spelling) return word;
    if (known.takes == kItsValue && word.starts_with(spelling)) return known.value;
  }
  const bool has_one_value = known.takes == kNothing || known.takes == kItsValue;
  throw Refusal(state::kBadSetting,
                std::string(known.name) + " cannot be '" + value + "'" +
                    (has_one_value ? std::string("; here it is always ") + known.value : ""));
}

/// PostgreSQL passes over schemas that do not exist, such as `public` and `$user`.
std::string existing_schemas(database::Connection& connection, const std::string& path) {
  std::string found;
  connection.read([&](const store::Transaction& transaction) {
    for (std::string name : StringUtil::Split(path, ',')) {
      StringUtil::Trim(name);
      if (name.size() > 1 && name.front() == '"') name = name.substr(1, name.size() - 2);
      if (StringUtil::CIEquals(name, store::kDefaultSchema) ||
          transaction.find({"", name}, store::Category::kSchema))
        found += (found.empty() ? "" : ",") + sql_identifier(name);
    }
  });
  return found.empty() ? store::kDefaultSchema : found;
}

}  // namespace

Settings::Settings(const std::string& user, bool is_read_only) : fixed_{{"session_authorization", user}} {
  if (is_read_only) fixed_["transaction_read_only"] = fixed_["default_transaction_read_only"] = "on";
}

bool Settings::knows(const std::string& name) {
  return find_known(name) != nullptr || database::own_settings().contains(StringUtil::Lower(name)) ||
         name.find('.') != std::string::npos;
}

std::optional<std::string> Settings::chosen(const std::string& key) const {
  for (const auto* values : {&fixed_, &state_.local, &state_.lasting}) {
    if (const auto found = values->find(key); found != values->end()) return found->second;
  }
  return key.starts_with("transaction_") ? chosen("default_" + key) : std::nullopt;
}

std::string Settings::get(duckdb::ClientContext& context, const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const std::string key = StringUtil::Lower(name);
  const std::optional<std::string> value = chosen(key);
  if (duckdb::Value theirs; (!value || key == "timezone") && database::own_settings().contains(key) &&
                            context.TryGetCurrentSetting(duckdb::Identifier(key), theirs))
    return key == "search_path" ? store::kDefaultSchema : theirs.ToString();
  if (value) return *value;
  if (const KnownSetting* known = find_known(name)) return known->value;
  throw Refusal(state::kUnknownName, "there is no setting " + name + " that a client can see");
}

std::map<std::string, std::string> Settings::all(duckdb::ClientContext& context) const {
  std::map<std::string, std::string> values;
  for (const KnownSetting& known : kKnownSettings) values[known.name] = get(context, known.name);
  for (const std::string& name : database::own_settings())
    values[name == "timezone" ? "TimeZone" : name] = get(context, name);
  return values;
}

void Settings::set(const std::string& name, const std::optional<std::string>& value, bool is_local) {
  const std::scoped_lock lock(mutex_);
  if (!knows(name))
    throw Refusal(state::kUnknownName, "there is no setting " + name + " that a client can change");
  const std::string key = StringUtil::Lower(name);
  const KnownSetting* known = find_known(name);
  auto& values = is_local || key.starts_with("transaction_") ? state_.local : state_.lasting;
  const std::optional<std::string> checked =
      value && known != nullptr ? checked_value(*known, *value) : value;
  state_.local.erase(key);
  values.erase(key);
  if (checked || defaults_.contains(key)) values[key] = checked ? *checked : defaults_[key];
  note_change();
}

void Settings::reset_all() { restore({defaults_}); }

void Settings::restore(State state) {
  if (state.lasting == state_.lasting && state.local == state_.local) return;
  state_ = std::move(state);
  note_change();
}

void Settings::end_transaction() {
  if (!state_.local.empty()) restore({state_.lasting});
}

void Settings::note_change() {
  is_applied_ = is_reported_ = false;
  statement_timeout_ = duration_of(chosen("statement_timeout").value_or("0")).value();
  idle_timeout_ = duration_of(chosen("idle_in_transaction_session_timeout").value_or("0")).value();
  reads_only_ = chosen("transaction_read_only") == "on";
  keeps_snapshot_ = !chosen("transaction_isolation").value_or("read ").starts_with("read ");
}

void Settings::apply(database::Connection& connection) {
  if (is_applied_) return;
  for (const std::string& key : database::own_settings()) {
    const std::optional<std::string> wanted = chosen(key);
    const auto had = applied_.contains(key) ? std::optional(applied_[key]) : std::nullopt;
    if (wanted == had) continue;
    try {
      const std::string value =
          key == "search_path" && wanted ? existing_schemas(connection, *wanted) : wanted.value_or("");
      database::run_script(
          connection, wanted ? "SET \"" + key + "\" = " + sql_literal(value) : "RESET \"" + key + "\"", {});
    } catch (const QueryError& error) {
      set(key, had);
      throw Refusal(state::kBadSetting, error.what());
    }
    wanted ? static_cast<void>(applied_[key] = *wanted) : static_cast<void>(applied_.erase(key));
  }
  const std::chrono::milliseconds patience = duration_of(chosen("lock_timeout").value_or("0")).value();
  connection.client().timeout = patience.count() > 0 ? std::optional(patience) : std::nullopt;
  is_applied_ = true;
}

void Settings::apply_all(database::Connection& connection) {
  applied_.clear();
  is_applied_ = false;
  apply(connection);
}

void Settings::report(duckdb::ClientContext& context, std::string& out) {
  if (std::exchange(is_reported_, true)) return;
  for (const char* name : kReportedSettings) {
    const std::string value = get(context, name);
    const auto [known, is_new] = reported_.try_emplace(name);
    if (std::exchange(known->second, value) != value || is_new) put_parameter_status(out, name, value);
  }
}

}  // namespace deltaic::wire
