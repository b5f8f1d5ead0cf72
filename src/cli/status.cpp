// What `deltaic status` prints.
#include <iostream>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

constexpr const char* kAllColumns =
    "FROM deltaic_status() LEFT JOIN deltaic_objects() o USING (name, kind) "
    "SELECT name, kind, o.* EXCLUDE (name, kind), refreshed_at, rows_written, unread_files, held_log_bytes "
    "ORDER BY name, "
    "kind";

constexpr const char* kSummary = R"sql(
  SELECT name, kind, coalesce(rows_written, rows) AS rows,
    CASE WHEN bytes > 0 THEN format_bytes(bytes) ELSE '' END AS size,
    CASE WHEN age IS NULL THEN ''
         WHEN age < 60 THEN 'just now'
         WHEN age < 7200 THEN age // 60 || ' min ago'
         WHEN age < 172800 THEN age // 3600 || ' h ago'
         ELSE age // 86400 || ' days ago' END AS refreshed,
    coalesce(nullif(concat_ws(', ',
      CASE WHEN error IS NOT NULL THEN 'failing' WHEN stale THEN 'stale' END,
      nullif(unread_files, 0) || CASE unread_files WHEN 1 THEN ' file unread' ELSE ' files unread' END,
      'holds ' || format_bytes(held_log_bytes) || ' of log',
      nullif(rejects, 0) || ' rejected',
      nullif(rows_ahead, 0) || ' ahead of the clock',
      CASE WHEN history_bytes > greatest(bytes // 2, 1 << 20) THEN 'mostly history' END), ''),
      CASE WHEN kind = 'source' AND unread_files IS NULL THEN 'as last read' ELSE 'current' END) AS state
  FROM (SELECT *, row_bytes + index_bytes + state_bytes + history_bytes AS bytes,
          (epoch_ms(now()) - epoch_ms(refreshed_at)) // 1000 AS age FROM objects)
  ORDER BY name, kind)sql";

}  // namespace

void list_objects(Store& store, Format format) {
  if (format != Format::kTable) return store.sql(kAllColumns).write(std::cout, format);
  store.sql(std::string("WITH objects AS (") + kAllColumns + ")" + kSummary)
      .write_table(std::cout, {.width = terminal_width()});
  for (const auto& row :
       store.sql("SELECT name || ': ' || error FROM deltaic_objects() WHERE error NOTNULL ORDER BY name")
           .fetchall())
    std::cout << '\n' << printable(std::get<std::string>(row[0])) << '\n';
}

}  // namespace deltaic::cli
