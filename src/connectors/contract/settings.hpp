// The options that are a connector's own, read from the text that the store keeps.
#pragma once

#include "connectors/contract/spellings.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::connectors {

using Settings = std::map<std::string, std::string>;

enum class InputFormat : std::uint8_t { kJson, kCsv, kParquet, kDebezium, kStore, kPostgres, kAvro, kPlugin };

/// The settings in which a definition notes its registered connector.
inline constexpr const char* kConnectorSetting = "connector";
inline constexpr const char* kPackageSetting = "connector.package";

/// Of a registered connector. An object store has only a package.
struct PluginSettings {
  std::string name;
  std::string package;
  /// Those that are the connector's own.
  Settings options;

  bool operator==(const PluginSettings&) const = default;
};

struct RegistrySettings {
  /// Of a schema registry, or empty.
  std::string address;
  std::string user;
  std::string password;
};

struct SourceSettings {
  enum class Mode : std::uint8_t {
    kAppend,
    /// The rows equal a fresh read.
    kMirror,
    /// The same, but once they have been read a difference is an error.
    kFixed,
  };
  enum class NewColumns : std::uint8_t { kAdd, kIgnore, kFail };
  enum class OnReplace : std::uint8_t { kFail, kReread, kReplace };
  enum class OnCopy : std::uint8_t { kFail, kRead, kSkip };

  std::string uri;
  std::optional<InputFormat> format;
  Mode mode = Mode::kAppend;
  std::vector<std::string> key;
  /// The column whose greatest value wins among the rows of a key, or empty.
  std::string order_by;
  /// The names of its columns, with commas between them, or empty.
  std::string shard_key;
  bool skips_bad_records = false;
  NewColumns new_columns = NewColumns::kAdd;
  bool has_chosen_new_columns = false;
  /// The SQL types of some columns of a source whose others are inferred.
  Settings types;
  /// Both in microseconds.
  std::optional<store::Time> idle_timeout;
  std::optional<store::Time> poll_interval;

  std::optional<std::string> encoding;
  std::optional<char> delimiter;
  /// What precedes a quote inside a quoted field.
  std::optional<char> escape;
  std::optional<bool> has_header;
  /// The cells that are NULL in any column. Without them, the empty cell is.
  std::vector<std::string> null_cells;
  std::optional<char> decimal_separator;
  std::optional<DateOrder> date_order;
  /// How many digits a count of nanoseconds has more than the epoch times of the input.
  std::optional<int> epoch_scale;
  /// In change events without a schema: whether a decimal is its digits, or else base64.
  std::optional<bool> has_decimals_as_text;
  /// No file is ever half written.
  bool files_are_complete = false;
  /// For a file that no longer starts with what was read of it, if the user has chosen.
  std::optional<OnReplace> on_replace;
  /// For a new file with the bytes of another.
  OnCopy on_copy = OnCopy::kFail;

  bool has_metadata = false;
  bool skips_lost_offsets = false;
  /// For librdkafka, without the prefix.
  Settings kafka;
  RegistrySettings registry;

  /// Of another store or a database: the table, and what its server asks for.
  std::string table;
  std::string token;
  std::string password;
  /// The only columns of a database's table that are taken, if they were listed without types.
  std::vector<std::string> chosen;

  PluginSettings plugin;

  /// The names of the columns, if they were declared.
  std::vector<std::string> declared;

  /// Whether its input is a `DatabaseInput`.
  bool reads_database() const { return format == InputFormat::kPostgres; }
  bool is_plugged() const { return format == InputFormat::kPlugin; }
  bool reads_objects() const;
  /// On the local disk, or as objects.
  bool reads_files() const;
  /// Whether a row stays for good once it has been read.
  bool only_adds_rows() const {
    return mode == Mode::kAppend && key.empty() && on_replace != OnReplace::kReplace;
  }

  /// An option that is unknown, wrong, or at odds with another is a `QueryError` that names the source.
  static SourceSettings of(const store::Definition& source);
};

enum class OutputFormat : std::uint8_t { kJson, kCsv, kParquet, kPostgres, kAvro, kPlugin };

struct SinkSettings {
  std::string name;
  std::string uri;
  OutputFormat format = OutputFormat::kJson;
  /// It writes all the rows of its input in place of those before, and not their changes.
  bool replaces_all = false;
  std::vector<std::string> partition_by;
  std::vector<std::string> key;
  bool has_weights = false;
  Settings kafka;
  RegistrySettings registry;
  /// Of a database.
  std::string table;
  std::string password;
  /// Of a webhook: what signs its posts, what its server asks for, and a secret end of its address.
  std::string secret;
  std::string token;
  std::string path;
  PluginSettings plugin;
  /// Each delivery is a new file below its URI.
  bool writes_parts = false;
  bool mirrors = false;

  /// Whether its output applies the changes to rows of its own, and so can also replace them all.
  bool keeps_a_table() const { return mirrors; }
  bool is_plugged() const { return format == OutputFormat::kPlugin; }
  bool writes_objects() const;

  static SinkSettings of(const store::Definition& sink);
};

/// A value of the form `env:NAME` is that of the variable. One that is not set is an `InputError`.
std::string resolve_setting(const std::string& name, const std::string& value);
bool names_a_variable(const std::string& value);

}  // namespace deltaic::connectors
