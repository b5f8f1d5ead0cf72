#include "operators/stored_calls.hpp"

#include <duckdb/common/type_visitor.hpp>

#include "base/hash.hpp"
#include "deltaic/text.hpp"
#include "sql/digest.hpp"
#include "store/rows/row_finder.hpp"
#include "store/rows/row_index.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {

std::string shape_of_arguments(const Types& types) {
  std::string shapes;
  for (const duckdb::LogicalType& type : types) {
    std::string shape;
    duckdb::TypeVisitor::Contains(type, [&](const duckdb::LogicalType& part) {
      shape +=
          std::to_string(static_cast<int>(part.IsIntegral() ? duckdb::LogicalTypeId::BIGINT : part.id())) +
          ' ';
      if (part.id() == duckdb::LogicalTypeId::DECIMAL || part.id() == duckdb::LogicalTypeId::ENUM)
        shape += part.ToString();
      if (part.id() != duckdb::LogicalTypeId::STRUCT) return false;
      for (const auto& field : duckdb::StructType::GetChildTypes(part))
        shape += sql_identifier(field.first.GetIdentifierName());
      return false;
    });
    shapes += duckdb::StringUtil::Format("%016x", hash64(shape));
  }
  return shapes;
}

std::string likeness_of(const std::string& code, const duckdb::LogicalType& result) {
  return "results of " + sql::digest(result.ToString() + '\n' + code).ToString();
}

std::string result_key(const std::string& likeness, Call call) {
  const auto bytes_of = [](const Call& digest) {
    return std::string(reinterpret_cast<const char*>(&digest), sizeof digest);
  };
  return bytes_of(sql::digest(bytes_of(call) + likeness));
}

std::uint32_t hash_of_result(std::string_view entry) { return hash32(entry.substr(0, kResultKeyBytes)); }

Index results_of_views(const store::Transaction& transaction) {
  Index all;
  for (const auto& [id, object] : transaction.objects()) {
    for (const Index& held : object->progress.results) all.add(held);
  }
  return all;
}

std::optional<std::string_view> find_result_for_chain(Cursor& of_views, const std::string& likeness,
                                                      Call call) {
  const std::string key = result_key(likeness, call);
  of_views.seek_key(hash_of_result(key), key);
  if (!of_views.valid() || of_views.entry().bytes[kResultKeyBytes] != 0) return std::nullopt;
  return of_views.entry().bytes.substr(kResultKeyBytes + 1);
}

std::vector<store::ObjectPtr> results_of_chains(const store::Transaction& transaction,
                                                const std::string& likeness) {
  std::vector<store::ObjectPtr> tables;
  for (const auto& [id, table] : transaction.objects()) {
    const store::Definition& definition = *table->definition;
    const auto comment = definition.comments.find("");
    if (comment != definition.comments.end() && comment->second == likeness &&
        definition.columns.size() == 3 && store::find_index(*table, store::row_key(*table)) != nullptr)
      tables.push_back(table);
  }
  return tables;
}

void find_results_of_chains(const std::vector<store::ObjectPtr>& tables, std::span<const Call> calls,
                            const std::function<void(std::size_t, std::string_view)>& visit) {
  enum Column : std::uint8_t { kCall, kError, kValue };
  for (const store::ObjectPtr& table : tables) {
    const store::Definition& definition = *table->definition;
    duckdb::DataChunk wanted;
    wanted.Initialize(duckdb::Allocator::DefaultAllocator(), definition.types());
    for (const Call& call : calls) {
      wanted.data[kCall].Append(duckdb::Value::UHUGEINT(call));
      for (const Column other : {kError, kValue})
        wanted.data[other].Append(duckdb::Value(definition.columns[other].type));
    }
    wanted.SetChildCardinality(calls.size());
    const store::RowFormat format(definition);
    RowEncoder keys = format.encoder();
    keys.encode(wanted);
    store::RowFinder finder(*table, format);
    finder.look_up(wanted);
    finder.read_more(std::vector<std::uint64_t>(calls.size(), UINT32_MAX),
                     [&](std::size_t number, store::RowId, std::string_view row) {
                       const bool has_failed =
                           static_cast<std::uint8_t>(format.value_of(row, kError)[0]) != tag::kNull;
                       if (format.key_of(row) == keys.key(number) && !has_failed)
                         visit(number, format.value_of(row, kValue));
                     });
  }
}

}  // namespace deltaic::operators
