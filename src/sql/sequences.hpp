#pragma once

#include <duckdb/parser/parsed_data/create_sequence_info.hpp>
#include "store/catalog/object.hpp"

namespace deltaic::sql {

store::Sequence new_sequence(const duckdb::CreateSequenceInfo& info);

std::shared_ptr<duckdb::CatalogEntry> make_sequence_entry(duckdb::SchemaCatalogEntry& schema,
                                                          const store::Object& sequence);

/// Has its entry tell how far it has got, for `duckdb_sequences()`.
void show_progress(duckdb::ClientContext& context, const store::Object& sequence,
                   duckdb::CatalogEntry& entry);

/// Makes `nextval`, `currval` and `setval` work on the store's sequences too. Call it as
/// `ClockWatch::install`.
void install_sequence_functions(duckdb::ClientContext& context);

bool is_sequence_function(const duckdb::Identifier& name);

}  // namespace deltaic::sql
