set(DUCKDB_ROOT "$ENV{HOME}/.cache/deltaic/duckdb-2.0.0" CACHE PATH "A folder with DuckDB's lib/ and include/")
add_library(duckdb::duckdb SHARED IMPORTED)
set_target_properties(duckdb::duckdb PROPERTIES IMPORTED_LOCATION ${DUCKDB_ROOT}/lib/libduckdb.so
                                                INTERFACE_INCLUDE_DIRECTORIES ${DUCKDB_ROOT}/include)
