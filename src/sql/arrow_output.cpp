#include "sql/arrow_output.hpp"

#include <cerrno>

#include <duckdb/common/arrow/arrow_appender.hpp>
#include <duckdb/common/arrow/arrow_converter.hpp>
#include <duckdb/common/type_visitor.hpp>
#include <duckdb/common/vector/array_vector.hpp>
#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>
#include <duckdb/function/table/arrow/arrow_duck_schema.hpp>

#include "zset/batch.hpp"

namespace deltaic::sql {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

constexpr std::size_t kArrowBatchRows = 64 * kBatchRows;
/// Keeps a batch's strings well within Arrow's 32-bit offsets.
constexpr std::size_t kArrowBatchBytes = std::size_t{256} << 20;

template <class T, class Fits>
bool all_fit(const duckdb::Vector& vector, Fits fits) {
  for (const auto entry : vector.Values<T>()) {
    if (entry.IsValid() && !fits(entry.GetValue())) return false;
  }
  return true;
}

/// Wide integers become 38-digit decimals in Arrow, and intervals count nanoseconds.
bool may_overflow_arrow(const LogicalType& type) {
  const auto id = type.id();
  return id == LogicalTypeId::HUGEINT || id == LogicalTypeId::UHUGEINT || id == LogicalTypeId::INTERVAL;
}

bool is_never_exact_in_arrow(const LogicalType& type) {
  const auto id = type.id();
  return id == LogicalTypeId::TIME_TZ || id == LogicalTypeId::BIT || id == LogicalTypeId::BIGNUM;
}

bool fits_arrow(duckdb::Vector& vector) {
  static const auto kLimit = duckdb::Hugeint::POWERS_OF_TEN[38];
  switch (vector.GetType().InternalType()) {
    case duckdb::PhysicalType::INT128:
      return vector.GetType().id() != LogicalTypeId::HUGEINT ||
             all_fit<duckdb::hugeint_t>(
                 vector, [](duckdb::hugeint_t value) { return value < kLimit && value > -kLimit; });
    case duckdb::PhysicalType::UINT128:
      return all_fit<duckdb::uhugeint_t>(
          vector, [](auto value) { return value < duckdb::Uhugeint::POWERS_OF_TEN[38]; });
    case duckdb::PhysicalType::INTERVAL:
      return all_fit<duckdb::interval_t>(vector, [](duckdb::interval_t value) {
        return value.micros < INT64_MAX / 1000 && value.micros > INT64_MIN / 1000;
      });
    case duckdb::PhysicalType::LIST:
      return fits_arrow(duckdb::ListVector::GetChildMutable(vector));
    case duckdb::PhysicalType::ARRAY:
      return fits_arrow(duckdb::ArrayVector::GetChildMutable(vector));
    case duckdb::PhysicalType::STRUCT:
      return std::ranges::all_of(duckdb::StructVector::GetEntries(vector), fits_arrow);
    default:
      return true;
  }
}

LogicalType exported_type(const duckdb::ColumnDataCollection& rows, std::size_t column) {
  const auto& type = rows.Types()[column];
  bool overflows = false;
  if (duckdb::TypeVisitor::Contains(type, may_overflow_arrow)) {
    for (auto& chunk : rows.Chunks({column})) overflows = overflows || !fits_arrow(chunk.data[0]);
  }
  if (!overflows && !duckdb::TypeVisitor::Contains(type, is_never_exact_in_arrow)) return type;
  return duckdb::TypeVisitor::VisitReplace(type, [&](const LogicalType& part) -> LogicalType {
    const bool as_text = is_never_exact_in_arrow(part) || (overflows && may_overflow_arrow(part));
    return as_text ? LogicalType::VARCHAR : part;
  });
}

class ArrowExport {
 public:
  explicit ArrowExport(HeldRows held) : held_(std::move(held)) { held_.rows->InitializeScan(scan_); }

  const HeldRows* if_unread() const { return started_ ? nullptr : &held_; }
  const char* error() const { return error_.c_str(); }

  void schema(ArrowSchema* out) {
    auto properties = held_.context->GetClientProperties();
    duckdb::ArrowConverter::ToArrowSchema(out, types(), {held_.names.begin(), held_.names.end()}, properties);
  }

  void next(ArrowArray* out) {
    started_ = true;
    auto& context = *held_.context;
    duckdb::ArrowAppender appender(types(), std::min<std::size_t>(kArrowBatchRows, held_.rows->Count()),
                                   context.GetClientProperties(),
                                   duckdb::ArrowTypeExtensionData::GetExtensionTypes(context, types()));
    duckdb::DataChunk stored;
    duckdb::DataChunk exported;
    held_.rows->InitializeScanChunk(stored);
    exported.Initialize(context, types());
    while (appender.RowCount() < kArrowBatchRows && appender.ByteSize() < kArrowBatchBytes &&
           held_.rows->Scan(scan_, stored)) {
      exported.Reset();
      for (std::size_t i = 0; i < stored.ColumnCount(); ++i) {
        duckdb::VectorOperations::Cast(context, stored.data[i], exported.data[i], stored.size());
      }
      exported.SetChildCardinality(stored.size());
      appender.Append(exported, 0, stored.size(), stored.size());
    }
    if (appender.RowCount() == 0) held_.on_read();
    *out = appender.RowCount() == 0 ? ArrowArray{} : appender.Finalize();
  }

  /// Turns an exception into the error code of Arrow's C interface.
  template <class Out>
  int call(void (ArrowExport::*method)(Out*), Out* out) {
    try {
      (this->*method)(out);
      return 0;
    } catch (const std::exception& error) {
      error_ = duckdb::ErrorData(error).RawMessage();
      return EIO;
    }
  }

 private:
  const Types& types() {
    while (types_.size() < held_.names.size()) types_.push_back(exported_type(*held_.rows, types_.size()));
    return types_;
  }

  HeldRows held_;
  Types types_;
  duckdb::ColumnDataScanState scan_;
  bool started_ = false;
  std::string error_;
};

ArrowExport& export_of(ArrowArrayStream* stream) { return *static_cast<ArrowExport*>(stream->private_data); }

void release_export(ArrowArrayStream* stream) {
  delete &export_of(stream);
  stream->release = nullptr;
}

}  // namespace

Rows to_arrow(HeldRows held) {
  ArrowArrayStream stream{
      .get_schema = [](auto* self, auto* out) { return export_of(self).call(&ArrowExport::schema, out); },
      .get_next = [](auto* self, auto* out) { return export_of(self).call(&ArrowExport::next, out); },
      .get_last_error = [](auto* self) { return export_of(self).error(); },
      .release = release_export,
      .private_data = new ArrowExport(std::move(held))};
  return Rows(&stream);
}

bool is_exact_in_arrow(const duckdb::ColumnDataCollection& rows, std::size_t column) {
  return exported_type(rows, column) == rows.Types()[column];
}

const HeldRows* held_by(Rows& rows) {
  const HeldRows* held =
      rows.stream().release == release_export ? export_of(&rows.stream()).if_unread() : nullptr;
  if (held != nullptr) held->on_read();
  return held;
}

}  // namespace deltaic::sql
