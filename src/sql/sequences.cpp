#include "sql/sequences.hpp"

#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>
#include <duckdb/catalog/catalog_entry/sequence_catalog_entry.hpp>
#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/function/scalar/sequence_utils.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <random>
#include "sql/errors.hpp"
#include "sql/session.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::sql {
namespace {

constexpr std::array kSequenceFunctions{"nextval", "currval", "setval"};

class StoreSequence final : public duckdb::SequenceCatalogEntry {
 public:
  StoreSequence(duckdb::SchemaCatalogEntry& owner, duckdb::CreateSequenceInfo& info, store::ObjectId own)
      : SequenceCatalogEntry(owner.catalog, owner, info), id(own) {}

  store::ObjectId id;
};

/// Null for a temporary sequence, which is DuckDB's own.
const StoreSequence* sequence_in(duckdb::optional_ptr<const duckdb::FunctionData> bound) {
  return bound ? dynamic_cast<const StoreSequence*>(&bound->Cast<duckdb::NextvalBindData>().sequence)
               : nullptr;
}

duckdb::init_local_state_t their_start = nullptr;

duckdb::unique_ptr<duckdb::FunctionLocalState> start(duckdb::ExpressionState& state,
                                                     const duckdb::BoundFunctionExpression& call,
                                                     duckdb::FunctionData* bound) {
  return sequence_in(bound) != nullptr ? nullptr : their_start(state, call, bound);
}

void call(std::string_view function, store::Transaction& transaction, const store::Object& sequence,
          const duckdb::DataChunk& arguments, duckdb::Vector& result) {
  store::Counters& counters = transaction.storage().counters();
  result.SetVectorType(duckdb::VectorType::FLAT_VECTOR);
  const std::span values(duckdb::FlatVector::GetDataMutable<std::int64_t>(result), arguments.size());
  duckdb::FlatVector::SetSize(result, values.size());
  if (function == "nextval") return counters.take(transaction, sequence, values);
  if (function == "currval") {
    const auto last = counters.peek(sequence).last;
    if (!last) throw QueryError("the sequence " + sequence.name() + " has given no value yet");
    return static_cast<void>(std::ranges::fill(values, *last));
  }
  for (std::size_t row = 0; row < values.size(); ++row) {
    const duckdb::Value next = arguments.GetValue(1, row);
    const duckdb::Value is_given =
        arguments.ColumnCount() > 2 ? arguments.GetValue(2, row) : duckdb::Value::BOOLEAN(true);
    duckdb::FlatVector::SetNull(result, row, next.IsNull() || is_given.IsNull());
    if (next.IsNull() || is_given.IsNull()) continue;
    counters.set_next(transaction, sequence, values[row] = next.GetValue<std::int64_t>());
    if (is_given.GetValue<bool>()) counters.take(transaction, sequence, values.subspan(row, 1));
  }
}

}  // namespace

store::Sequence new_sequence(const duckdb::CreateSequenceInfo& info) {
  std::random_device random;
  return {info.start_value, info.increment,
          info.min_value,   info.max_value,
          info.cycle,       std::uniform_int_distribution<std::uint64_t>(1, INT64_MAX)(random)};
}

std::shared_ptr<duckdb::CatalogEntry> make_sequence_entry(duckdb::SchemaCatalogEntry& schema,
                                                          const store::Object& sequence) {
  const store::Sequence& own = *sequence.kind().as<store::Sequence>();
  duckdb::CreateSequenceInfo info;
  info.SetQualifiedName(schema.GetQualifiedName(duckdb::Identifier(sequence.definition->name.name)));
  info.start_value = own.start;
  info.increment = own.increment;
  info.min_value = own.least;
  info.max_value = own.greatest;
  info.cycle = own.cycles;
  return std::make_shared<StoreSequence>(schema, info, sequence.id);
}

void show_progress(duckdb::ClientContext& context, const store::Object& sequence,
                   duckdb::CatalogEntry& entry) {
  const auto [next, last] =
      called_by_duckdb([&] { return transaction_of(context).storage().counters().peek(sequence); });
  auto& shown = entry.Cast<duckdb::SequenceCatalogEntry>();
  shown.ReplayValue(shown.GetData().usage_count + 1, next, last);
}

void install_sequence_functions(duckdb::ClientContext& context) {
  for (const char* name : kSequenceFunctions) {
    const duckdb::QualifiedName path(duckdb::Identifier::SystemCatalog(), duckdb::Identifier::DefaultSchema(),
                                     name);
    for (auto& overload :
         duckdb::Catalog::GetEntry<duckdb::ScalarFunctionCatalogEntry>(context, path).functions.functions) {
      static std::once_flag noted;
      std::call_once(noted, [&] { their_start = overload->GetInitStateCallback(); });
      auto ours = duckdb::make_shared_ptr<duckdb::ScalarFunction>(*overload);
      ours->SetInitStateCallback(start);
      ours->SetFunctionCallback([name, theirs = overload->GetFunctionCallback()](
                                    duckdb::DataChunk& arguments, duckdb::ExpressionState& state,
                                    duckdb::Vector& result) {
        const StoreSequence* entry =
            sequence_in(state.expr.Cast<duckdb::BoundFunctionExpression>().BindInfo().get());
        if (entry == nullptr) return theirs(arguments, state, result);
        store::Transaction& transaction = transaction_of(state.GetContext());
        called_by_duckdb([&] { call(name, transaction, *transaction.get(entry->id), arguments, result); });
      });
      overload = std::move(ours);
    }
  }
}

bool is_sequence_function(const duckdb::Identifier& name) {
  return std::ranges::any_of(kSequenceFunctions, [&](const char* known) { return name == known; });
}

}  // namespace deltaic::sql
