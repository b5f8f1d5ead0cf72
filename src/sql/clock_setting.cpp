#include "sql/clock_setting.hpp"

#include <duckdb/main/client_context_state.hpp>
#include <duckdb/transaction/meta_transaction.hpp>

namespace deltaic::sql {
namespace {

constexpr const char* kClockSetting = "deltaic_clock";

/// Lets the connection's own queries see the time that its views do.
struct StoppedClock final : duckdb::ClientContextState {
  void TransactionBegin(duckdb::MetaTransaction& transaction, duckdb::ClientContext& context) override {
    transaction.start_timestamp = duckdb::timestamp_t(time_of(context));
  }
};

void on_clock_set(duckdb::ClientContext& context, duckdb::SetScope /*scope*/, duckdb::Value& time) {
  if (!time.IsNull() && !time.GetValue<duckdb::timestamp_tz_t>().IsFinite())
    throw duckdb::InvalidInputException("deltaic_clock must be a finite time");
  context.registered_state->GetOrCreate<StoppedClock>(kClockSetting);
}

}  // namespace

void register_clock_setting(duckdb::DBConfig& config) {
  const duckdb::LogicalType type = duckdb::LogicalType::TIMESTAMP_TZ;
  config.AddExtensionOption(kClockSetting, "The time that now() gives, in place of the system's", type,
                            duckdb::Value(type), on_clock_set);
}

store::Time time_of(duckdb::ClientContext& context) {
  duckdb::Value time;
  if (!context.TryGetCurrentSetting(kClockSetting, time) || time.IsNull()) return store::wall_clock();
  return time.GetValue<duckdb::timestamp_tz_t>().value;
}

void set_transaction_time(duckdb::ClientContext& context, store::Time time) {
  duckdb::MetaTransaction::Get(context).start_timestamp = duckdb::timestamp_t(time);
}

}  // namespace deltaic::sql
