// The least that a program can do with the DuckDB library that Deltaic uses: footprint.py's peer for
// start-up.
#include <duckdb.h>

int main() {
  duckdb_database database = nullptr;
  duckdb_connection connection = nullptr;
  const bool answered = duckdb_open(nullptr, &database) == DuckDBSuccess &&
                        duckdb_connect(database, &connection) == DuckDBSuccess &&
                        duckdb_query(connection, "SELECT 1", nullptr) == DuckDBSuccess;
  duckdb_disconnect(&connection);
  duckdb_close(&database);
  return answered ? 0 : 1;
}
