#include "sql/test_forms.hpp"

#include "deltaic/text.hpp"

namespace deltaic::sql {
namespace {

/// Quoted.
std::vector<std::string> column_list(TokenReader& in) {
  in.expect("(");
  std::vector<std::string> columns{sql_identifier(in.identifier())};
  while (in.accept({","})) columns.push_back(sql_identifier(in.identifier()));
  in.expect(")");
  return columns;
}

/// Each column, as one of `child`, followed by `suffix`.
std::string for_each_column(const std::vector<std::string>& columns, const char* suffix,
                            const char* between) {
  std::string text;
  for (const std::string& column : columns)
    text += (text.empty() ? "" : between) + ("child." + column) + suffix;
  return text;
}

/// A key with a NULL in it breaks neither `UNIQUE` nor `FOREIGN KEY`.
std::string keys_with_counts(const std::string& from, const std::vector<std::string>& key) {
  return "SELECT " + for_each_column(key, "", ", ") + ", count(*) AS _rows" + from + " WHERE " +
         for_each_column(key, " IS NOT NULL", " AND ");
}

std::string keys_without_parent(TokenReader& in, const std::string& from) {
  const std::vector<std::string> key = column_list(in);
  in.expect("references");
  const store::Name parent = in.name();
  const std::vector<std::string> parent_key = in.sees({"("}) ? column_list(in) : key;
  if (key.size() != parent_key.size())
    throw QueryError("FOREIGN KEY and REFERENCES " + parent.to_string() + " must list as many columns");
  std::string match;
  for (std::size_t i = 0; i < key.size(); ++i)
    match += (i == 0 ? "parent." : " AND parent.") + parent_key[i] + " = child." + key[i];
  return keys_with_counts(from, key) + " AND NOT EXISTS (FROM " + parent.to_sql() + " AS parent WHERE " +
         match + ") GROUP BY ALL";
}

}  // namespace

std::string violations_query(TokenReader& in) {
  const std::string table = " FROM " + in.name().to_sql();
  const std::string from = table + " AS child";
  std::string query;
  if (in.accept({"unique"})) {
    query = keys_with_counts(from, column_list(in)) + " GROUP BY ALL HAVING count(*) > 1";
  } else if (in.accept({"not", "null"})) {
    query = "SELECT *" + from + " WHERE " + for_each_column(column_list(in), " IS NULL", " OR ");
  } else if (in.accept({"check", "("})) {
    query = "SELECT *" + table + " WHERE NOT (" + in.list_item() + ")";
    in.expect(")");
  } else if (in.accept({"foreign", "key"})) {
    query = keys_without_parent(in, from);
  } else {
    in.fail("UNIQUE (...), NOT NULL (...), CHECK (...) or FOREIGN KEY (...)");
  }
  in.expect_end();
  return query;
}

}  // namespace deltaic::sql
