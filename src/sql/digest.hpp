/// `deltaic_digest(value, ...)`: the XXH3-128 of any values in the row encoding. Unlike DuckDB's hashes it
/// may be stored, and is wide enough to stand for them.
#pragma once

#include <duckdb/main/extension/extension_loader.hpp>

namespace deltaic::sql {

inline constexpr const char* kDigestFunction = "deltaic_digest";

duckdb::uhugeint_t digest(std::string_view bytes);

void register_digest(duckdb::ExtensionLoader& loader);

}  // namespace deltaic::sql
