#pragma once

#include "wire/protocol/types.hpp"

namespace deltaic::wire {

/// Reads one value that a client has sent, or throws a `Refusal`. As in PostgreSQL, text that is no integer
/// is not rounded to one. The context supplies the time zone.
duckdb::Value read_value(duckdb::ClientContext& context, std::optional<std::string_view> bytes,
                         const WireType& type, bool is_binary);

}  // namespace deltaic::wire
