#include "database/column_match.hpp"

#include <duckdb/common/type_visitor.hpp>
#include <duckdb/common/types/decimal.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "database/first_types.hpp"
#include "deltaic/error.hpp"
#include "store/catalog/column_types.hpp"

namespace deltaic::database {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

bool is_coarse_timestamp(const LogicalType& type) {
  return type.id() == LogicalTypeId::TIMESTAMP_SEC || type.id() == LogicalTypeId::TIMESTAMP_MS;
}

/// Whether a cast gives each value back exactly, or else fails.
bool fits(const LogicalType& given, const LogicalType& stored) {
  if (given == stored || store::widens(given, stored)) return true;
  if (given.id() == LogicalTypeId::LIST && stored.id() == LogicalTypeId::LIST) {
    return fits(duckdb::ListType::GetChildType(given), duckdb::ListType::GetChildType(stored));
  }
  if (is_coarse_timestamp(given)) return stored.id() == LogicalTypeId::TIMESTAMP;
  if (given.id() == LogicalTypeId::TIMESTAMP) return stored.id() == LogicalTypeId::TIMESTAMP_NS;
  // Arrow carries these as text, and a HUGEINT as a decimal.
  if (given.id() == LogicalTypeId::VARCHAR) {
    return stored.id() == LogicalTypeId::ENUM || stored.id() == LogicalTypeId::UUID ||
           stored.id() == LogicalTypeId::VARCHAR;
  }
  return given == LogicalType::DECIMAL(duckdb::Decimal::MAX_WIDTH_DECIMAL, 0) &&
         stored.id() == LogicalTypeId::HUGEINT;
}

}  // namespace

std::vector<InputColumn> input_columns(const std::vector<std::string>& names, const Types& types) {
  std::vector<InputColumn> columns;
  for (std::size_t i = 0; i < names.size(); ++i) columns.push_back({names[i], types[i], i});
  return columns;
}

store::Column new_column(const InputColumn& input) {
  // Until a real type comes, a column that holds only NULLs has the one that DuckDB would give it.
  const auto typed = [](const LogicalType& type) {
    return type.id() == LogicalTypeId::SQLNULL ? LogicalType::INTEGER : type;
  };
  return {.name = input.name,
          .type = duckdb::TypeVisitor::VisitReplace(input.type, typed),
          .is_untyped = lacks_type(input.type)};
}

void extend_table(store::Transaction& transaction, const store::Object& table,
                  const std::vector<InputColumn>& input) {
  take_first_types(transaction, table.id, input);
  std::vector<store::Column> columns = transaction.get(table.id)->definition->columns;
  std::vector<bool> is_given(columns.size());
  for (std::size_t i = 0; i < columns.size(); ++i) is_given[i] = columns[i].is_generated();
  for (const InputColumn& given : input) {
    const auto number = table.definition->find_column(given.name);
    if (!number) {
      columns.push_back(new_column(given));
      continue;
    }
    is_given[*number] = true;
    LogicalType& stored = columns[*number].type;
    if (fits(completed_type(given.type, stored), stored)) continue;
    if (!store::widens(stored, given.type) || columns[*number].is_generated()) {
      throw InputError(table.name() + ": " + given.name + " is " + stored.ToString() + " but the rows have " +
                       given.type.ToString() +
                       ", and neither holds every value of the other; cast the rows first");
    }
    stored = given.type;
  }
  if (const auto missing = std::find(is_given.begin(), is_given.end(), false); missing != is_given.end()) {
    throw InputError(table.name() + ": the rows lack the column " + columns[missing - is_given.begin()].name);
  }
  transaction.set_columns(table.id, std::move(columns));
}

ColumnMatch::ColumnMatch(const store::Definition& table, const std::vector<InputColumn>& input)
    : table_(table), positions_(table.columns.size()) {
  duckdb::vector<bool> is_cast(table.columns.size());
  for (const InputColumn& given : input) {
    const std::size_t column = table.find_column(given.name).value();
    positions_[column] = given.position;
    is_cast[column] = given.type != table.columns[column].type;
  }
  matched_.Initialize(duckdb::Allocator::DefaultAllocator(), table.types(), is_cast);
}

duckdb::DataChunk& ColumnMatch::apply(duckdb::DataChunk& rows) {
  matched_.Reset();
  for (std::size_t i = 0; i < positions_.size(); ++i) {
    if (!positions_[i] || table_.columns[i].is_generated()) {
      matched_.data[i].Reference(duckdb::Value(table_.columns[i].type), duckdb::count_t(rows.size()));
      continue;
    }
    duckdb::Vector& given = rows.data[positions_[i].value()];
    if (given.GetType() == matched_.data[i].GetType()) {
      matched_.data[i].Reference(given);
    } else {
      duckdb::VectorOperations::DefaultCast(given, matched_.data[i], rows.size());
    }
  }
  matched_.SetCardinalityUnsafe(rows.size());
  return matched_;
}

void ColumnMatch::check_generated(duckdb::DataChunk& rows) {
  for (std::size_t i = 0; i < positions_.size(); ++i) {
    if (!positions_[i] || !table_.columns[i].is_generated()) continue;
    duckdb::Vector given(table_.columns[i].type, rows.size());
    duckdb::VectorOperations::DefaultCast(rows.data[positions_[i].value()], given, rows.size());
    duckdb::SelectionVector others(rows.size());
    if (duckdb::VectorOperations::DistinctFrom(given, matched_.data[i], nullptr, rows.size(), &others,
                                               nullptr) == 0)
      continue;
    throw InputError(table_.name.to_string() + ": " + table_.columns[i].name +
                     " is generated, and the rows have " + given.GetValue(others.get_index(0)).ToString() +
                     " where it is " + matched_.GetValue(i, others.get_index(0)).ToString() +
                     "; leave the column out");
  }
}

}  // namespace deltaic::database
