/// `Result::visit`: DuckDB's values as calls on a `CellVisitor`.
#include <duckdb/common/types/date.hpp>
#include <duckdb/common/types/time.hpp>
#include <duckdb/common/types/timestamp.hpp>

#include "database/result_data.hpp"
#include "deltaic/cell_visitor.hpp"

namespace deltaic {
namespace {

using duckdb::LogicalTypeId;
using Group = CellVisitor::Group;

constexpr Date kFirstDate{1, 1, 1};
constexpr Date kLastDate{9999, 12, 31};

std::optional<Date> calendar_date(duckdb::date_t days) {
  if (days == duckdb::date_t::infinity()) return kLastDate;
  if (days == duckdb::date_t::ninfinity()) return kFirstDate;
  Date date{};
  duckdb::Date::Convert(days, date.year, date.month, date.day);
  return date.year >= kFirstDate.year && date.year <= kLastDate.year ? std::optional(date) : std::nullopt;
}

Time clock_time(duckdb::dtime_t micros, std::optional<int> offset) {
  Time time{.offset = offset};
  duckdb::Time::Convert(micros, time.hour, time.minute, time.second, time.microsecond);
  return time;
}

class CellReader {
 public:
  /// The context, if there is one, gives the time zone of values that come as text.
  CellReader(duckdb::ClientContext* context, CellVisitor& visitor) : context_(context), visitor_(visitor) {}

  /// The commonest types skip the making of a `duckdb::Value`.
  void read(const duckdb::Vector& flat, std::size_t row) {
    if (duckdb::FlatVector::IsNull(flat, row)) return visitor_.null();
    switch (flat.GetType().id()) {
      case LogicalTypeId::INTEGER:
        return visitor_.integer(duckdb::FlatVector::GetData<std::int32_t>(flat)[row]);
      case LogicalTypeId::BIGINT:
        return visitor_.integer(duckdb::FlatVector::GetData<std::int64_t>(flat)[row]);
      case LogicalTypeId::DOUBLE:
        return visitor_.real(duckdb::FlatVector::GetData<double>(flat)[row]);
      case LogicalTypeId::VARCHAR: {
        const auto& text = duckdb::FlatVector::GetData<duckdb::string_t>(flat)[row];
        return visitor_.text({text.GetData(), text.GetSize()});
      }
      default:
        return read(flat.GetValue(row));
    }
  }

  void read(const duckdb::Value& value) {
    if (value.IsNull()) return visitor_.null();
    const auto& type = value.type();
    if (type.IsNested()) return read_nested(value);
    if (type.IsFloating()) return visitor_.real(value.GetValue<double>());
    switch (type.id()) {
      case LogicalTypeId::BOOLEAN:
        return visitor_.boolean(value.GetValue<bool>());
      case LogicalTypeId::UBIGINT:
      case LogicalTypeId::HUGEINT:
      case LogicalTypeId::UHUGEINT:
        return visitor_.large_integer(value.ToString());
      case LogicalTypeId::DECIMAL:
        return visitor_.decimal(value.ToString());
      case LogicalTypeId::UUID:
        return visitor_.uuid(value.ToString());
      case LogicalTypeId::BLOB:
      case LogicalTypeId::GEOMETRY:
        return visitor_.blob(duckdb::StringValue::Get(value));
      default:
        if (type.IsIntegral()) return visitor_.integer(value.GetValue<std::int64_t>());
        if (!read_temporal(value)) {
          visitor_.text(context_ != nullptr ? value.CastAs(*context_, duckdb::LogicalType::VARCHAR).ToString()
                                            : value.ToString());
        }
    }
  }

 private:
  /// False if the value is no date or time, or is outside the visitor's range.
  bool read_temporal(const duckdb::Value& value) {
    const auto ticks = [&] { return value.GetValueUnsafe<std::int64_t>(); };
    switch (value.type().id()) {
      case LogicalTypeId::DATE: {
        const auto date = calendar_date(value.GetValueUnsafe<duckdb::date_t>());
        if (date) visitor_.date(*date);
        return date.has_value();
      }
      case LogicalTypeId::TIME:
        return read_time(duckdb::dtime_t(ticks()), {});
      case LogicalTypeId::TIME_NS:
        return read_time(duckdb::dtime_t(ticks() / 1000), {});
      case LogicalTypeId::TIME_TZ: {
        const auto time = value.GetValueUnsafe<duckdb::dtime_tz_t>();
        return read_time(time.time(), time.offset());
      }
      case LogicalTypeId::TIMESTAMP_SEC:
        return read_timestamp(ticks(), 1, {});
      case LogicalTypeId::TIMESTAMP_MS:
        return read_timestamp(ticks(), 1'000, {});
      case LogicalTypeId::TIMESTAMP:
        return read_timestamp(ticks(), 1'000'000, {});
      case LogicalTypeId::TIMESTAMP_NS:
        return read_timestamp(ticks(), 1'000'000'000, {});
      case LogicalTypeId::TIMESTAMP_TZ:
        return read_timestamp(ticks(), 1'000'000, 0);
      case LogicalTypeId::TIMESTAMP_TZ_NS:
        return read_timestamp(ticks(), 1'000'000'000, 0);
      case LogicalTypeId::INTERVAL: {
        const auto interval = value.GetValueUnsafe<duckdb::interval_t>();
        visitor_.interval(interval.months, interval.days, interval.micros);
        return true;
      }
      default:
        return false;
    }
  }

  bool read_time(duckdb::dtime_t micros, std::optional<int> offset) {
    const auto time = clock_time(micros, offset);
    if (time.hour < 24) visitor_.time(time);
    return time.hour < 24;
  }

  bool read_timestamp(std::int64_t ticks, std::int64_t per_second, std::optional<int> offset) {
    if (ticks == INT64_MAX || ticks == -INT64_MAX) {
      visitor_.timestamp(ticks > 0 ? kLastDate : kFirstDate,
                         ticks > 0 ? Time{23, 59, 59, 999'999, offset} : Time{0, 0, 0, 0, offset});
      return true;
    }
    const auto per_day = per_second * duckdb::Interval::SECS_PER_DAY;
    const auto days = (ticks / per_day) - (ticks % per_day < 0 ? 1 : 0);
    const auto rest = ((ticks % per_day) + per_day) % per_day;
    const auto micros = per_second > 1'000'000 ? rest / 1'000 : rest * (1'000'000 / per_second);
    const auto date = calendar_date(duckdb::date_t(static_cast<std::int32_t>(days)));
    if (date) visitor_.timestamp(*date, clock_time(duckdb::dtime_t(micros), offset));
    return date.has_value();
  }

  void read_nested(const duckdb::Value& value) {
    switch (value.type().id()) {
      case LogicalTypeId::LIST:
        return read_group(Group::kList, duckdb::ListValue::GetChildren(value));
      case LogicalTypeId::ARRAY:
        return read_group(Group::kTuple, duckdb::ArrayValue::GetChildren(value));
      case LogicalTypeId::TUPLE:
        return read_group(Group::kTuple, duckdb::StructValue::GetChildren(value));
      case LogicalTypeId::UNION:
        return read(duckdb::UnionValue::GetValue(value));
      case LogicalTypeId::VARIANT:
        return read(duckdb::VariantValue::GetValue(value));
      case LogicalTypeId::MAP: {
        const auto& entries = duckdb::MapValue::GetChildren(value);
        for (const auto& entry : entries) {
          for (const auto& half : duckdb::StructValue::GetChildren(entry)) read(half);
        }
        return visitor_.group(Group::kFields, 2 * entries.size());
      }
      default: {
        const auto& fields = duckdb::StructValue::GetChildren(value);
        for (std::size_t i = 0; i < fields.size(); ++i) {
          visitor_.text(duckdb::StructType::GetChildName(value.type(), i).GetIdentifierName());
          read(fields[i]);
        }
        return visitor_.group(Group::kFields, 2 * fields.size());
      }
    }
  }

  void read_group(Group kind, const duckdb::vector<duckdb::Value>& members) {
    for (const auto& member : members) read(member);
    visitor_.group(kind, members.size());
  }

  duckdb::ClientContext* context_;
  CellVisitor& visitor_;
};

}  // namespace

void database::visit_value(const duckdb::Value& value, CellVisitor& visitor) {
  CellReader(nullptr, visitor).read(value);
}

void Result::visit(CellVisitor& visitor, std::uint64_t limit) const {
  CellReader reader(data_->context.get(), visitor);
  for (auto& chunk : data_->rows->Chunks()) {
    chunk.Flatten();
    for (std::size_t row = 0; row < chunk.size(); ++row) {
      if (limit-- == 0) return;
      for (const auto& column : chunk.data) reader.read(column, row);
      visitor.group(Group::kRow, chunk.ColumnCount());
    }
  }
  data_->note_read();
}

}  // namespace deltaic
