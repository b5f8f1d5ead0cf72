#include "connectors/file_loader.hpp"

#include <duckdb/common/type_visitor.hpp>

#include "connectors/csv_layout.hpp"
#include "connectors/formatter.hpp"
#include "connectors/type_inference.hpp"
#include "deltaic/text.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::StringUtil;

constexpr const char* kUnconverted = "temp.deltaic_unconverted";

/// DuckDB takes every path as a glob.
std::string path_literal(const InputFile& file) {
  std::string glob;
  for (const char c : std::filesystem::absolute(file.path).string()) {
    glob += c == '*' || c == '?' || c == '[' ? std::string{'[', c, ']'} : std::string{c};
  }
  return sql_literal(glob);
}

class Loader {
 public:
  Loader(duckdb::Connection& connection, const Source& source, const std::filesystem::path& scratch,
         const Warn& warn)
      : connection_(connection),
        options_(FileOptions::of(source)),
        files_(open_input(*connection.context, source.uri, options_, scratch, warn)),
        name_(files_.size() == 1 ? files_[0].name : source.uri),
        warn_(warn) {}

  void load(const std::string& table) {
    const auto create = "CREATE TABLE " + sql_identifier(table) + " AS ";
    if (files_[0].format == FileFormat::kParquet) {
      run(create + "FROM read_parquet(" + path_list() + ", union_by_name = true)");
      return;
    }
    const auto rows = files_[0].format == FileFormat::kCsv ? csv_rows() : json_rows();
    run(StringUtil::Format("CREATE TEMP TABLE %s AS %s", kUnconverted, rows));
    run(create + "SELECT " + conversions() + " FROM " + kUnconverted);
    run(StringUtil::Format("DROP TABLE %s", kUnconverted));
  }

 private:
  duckdb::unique_ptr<duckdb::QueryResult> run(const std::string& statement) {
    auto result = connection_.Query(statement);
    if (!result->HasError()) return result;
    // What follows the cause is advice on options of DuckDB's that a source does not have.
    auto message = result->GetErrorObject().RawMessage();
    for (const auto* advice : {"\nPossible", "\n\n", "Try "})
      message.resize(std::min(message.find(advice), message.size()));
    for (const auto& file : files_)
      message = StringUtil::Replace(message, std::filesystem::absolute(file.path), file.name);
    StringUtil::Trim(message);
    throw InputError("cannot read " + name_ + ": " + message);
  }

  std::string path_list() const {
    std::string list;
    for (const auto& file : files_) list += (list.empty() ? "[" : ", ") + path_literal(file);
    return list + "]";
  }

  std::string csv_rows() {
    std::string rows;
    for (const auto& file : files_) {
      const auto layout = find_layout(file, options_.delimiter, warn_);
      Spellings spellings{.decimal_separator = options_.decimal_separator};
      // Semicolons are the mark of the countries that write 1.234,5.
      if (!spellings.decimal_separator && layout.delimiter != ';') spellings.decimal_separator = '.';
      std::string columns;
      std::string has_a_value = "false";
      for (const auto& column : layout.columns) {
        columns += sql_literal(column) + ": 'VARCHAR', ";
        has_a_value.append(" OR ").append(sql_identifier(column)).append(" IS NOT NULL");
        texts_.try_emplace(duckdb::Identifier(column), spellings);
      }
      for (const auto i : layout.unnamed) unnamed_.emplace(layout.columns[i]);
      if (!rows.empty()) rows += " UNION ALL BY NAME ";
      rows += StringUtil::Format(
          "SELECT %s FROM read_csv(%s, auto_detect = false, header = true, quote = '\"', escape = '\"', "
          "hive_partitioning = false, delim = %s, skip = %d, compression = %s, columns = {%s}) "
          "WHERE %s",
          layout.spaced ? "nullif(ltrim(COLUMNS(*)), '')" : "*", path_literal(file),
          sql_literal({&layout.delimiter, 1}), layout.skipped_lines, sql_literal(file.compression), columns,
          has_a_value);
    }
    return rows;
  }

  /// DuckDB finds the nesting. It would round and guess at numbers and times, so those are read as text.
  std::string json_rows() {
    const auto files =
        path_list() + (files_.size() == 1 ? ", compression = " + sql_literal(files_[0].compression) : "");
    const auto reader = "FROM read_json(" + files + ", records = true, hive_partitioning = false, ";
    const auto found = run(reader + "sample_size = -1, union_by_name = true, map_inference_threshold = -1, " +
                           "field_appearance_threshold = 0) LIMIT 0");
    refuse_keys_alike(files, found->GetNames());
    std::string columns;
    for (std::size_t i = 0; i < found->ColumnCount(); ++i) {
      const auto& name = found->GetNames()[i];
      auto type =
          duckdb::TypeVisitor::VisitReplace(found->GetTypes()[i], [](const LogicalType& part) -> LogicalType {
            return part.IsTemporal() || part.id() == duckdb::LogicalTypeId::UUID ? LogicalType::VARCHAR
                                                                                 : part;
          });
      if (type.IsFloating() || found->GetTypes()[i].IsTemporal()) {
        texts_.try_emplace(name, Spellings{.numbers = type.IsFloating()});
        type = LogicalType::VARCHAR;
      }
      columns += sql_literal(name.GetIdentifierName()) + ": " + sql_literal(type.ToString()) + ", ";
    }
    return reader + "columns = {" + columns + "})";
  }

  /// SQL cannot tell `id` from `ID`. DuckDB would call the second `ID_1`, and no record has that key.
  void refuse_keys_alike(const std::string& files, const duckdb::vector<duckdb::Identifier>& names) {
    if (std::ranges::none_of(names, [](const auto& name) { return name.EndsWith("_1"); })) return;
    const auto alike =
        run("SELECT string_agg(DISTINCT key, ' and ') FROM (SELECT unnest(json_keys(json)) AS key FROM "
            "read_json_objects(" +
            files + ")) GROUP BY lower(key) HAVING count(DISTINCT key) > 1");
    if (alike->Collection().Count() == 0) return;
    throw InputError(name_ + " has the keys " + alike->Collection().GetValue(0, 0).ToString() +
                     ", which differ only in case");
  }

  std::string conversions() {
    std::string list;
    const auto names = run(StringUtil::Format("FROM %s LIMIT 0", kUnconverted))->GetNames();
    for (const auto& name : names) {
      const auto column = sql_identifier(name.GetIdentifierName());
      auto value = column;
      if (const auto text = texts_.find(name); text != texts_.end()) {
        const auto inference = infer(column, text->second);
        if (unnamed_.contains(name) && !inference.saw_a_value()) continue;
        value = inference.conversion(name.GetIdentifierName(), name_, warn_);
      }
      list += value.append(" AS ").append(column).append(", ");
    }
    return list;
  }

  TypeInference infer(const std::string& column, Spellings spellings) {
    TypeInference inference(spellings);
    const auto values =
        run("SELECT " + column + " FROM " + kUnconverted + " WHERE " + column + " IS NOT NULL");
    for (auto& chunk : values->Collection().Chunks()) {
      for (std::size_t row = 0; row < chunk.size(); ++row) inference.observe(text_at(chunk.data[0], row));
    }
    return inference;
  }

  duckdb::Connection& connection_;
  FileOptions options_;
  std::vector<InputFile> files_;
  std::string name_;
  const Warn& warn_;
  /// The columns whose type is still to be found.
  duckdb::identifier_map_t<Spellings> texts_;
  duckdb::identifier_set_t unnamed_;
};

}  // namespace

void load_files(duckdb::Connection& connection, const std::string& table, const Source& source,
                const std::filesystem::path& scratch, const Warn& warn) {
  try {
    Loader(connection, source, scratch, warn).load(table);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw InputError("cannot read " + source.uri + ": " + duckdb::ErrorData(error).RawMessage());
  }
}

}  // namespace deltaic::connectors
