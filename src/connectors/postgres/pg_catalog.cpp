#include "connectors/postgres/pg_catalog.hpp"

#include "base/hash.hpp"
#include "connectors/contract/schema.hpp"
#include "connectors/formats/spelling.hpp"
#include "deltaic/text.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::StringUtil;

/// Each table, and then all that inherit from it. A partition that is attached again, or a publication that
/// is altered and put back, differs only in the transaction that wrote its row.
constexpr const char* kRelationsQuery = R"sql(
  WITH RECURSIVE tree (number, oid, depth, attached) AS (
    SELECT number, to_regclass(name)::oid, 0, '' FROM unnest($1::text[]) WITH ORDINALITY AS given (name, number)
    UNION ALL
    SELECT number, inhrelid, depth + 1, attached || ' ' || i.xmin FROM tree JOIN pg_inherits i ON inhparent = tree.oid)
  SELECT number - 1, c.oid, format('%I.%I', nspname, relname), relkind, relpersistence, relreplident,
    concat(relfilenode, attached, ' ', (
      SELECT coalesce(k.oid, indexrelid) FROM pg_index
      LEFT JOIN pg_constraint k ON conrelid = indrelid AND conindid = indexrelid AND contype IN ('p', 'u')
      WHERE indrelid = c.oid AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END LIMIT 1)),
    CASE WHEN NOT pg_has_role(relowner, 'USAGE') THEN relowner::regrole::text END,
    has_table_privilege(c.oid, 'SELECT'),
    (SELECT r.oid || ' ' || p.xmin FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid
     WHERE prrelid = c.oid AND pubname = $2),
    (SELECT string_agg(attname, chr(1) ORDER BY place)
     FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS part (attribute, place), pg_attribute
     WHERE indrelid = c.oid AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END
       AND indimmediate AND indisvalid AND place <= indnkeyatts AND attrelid = c.oid AND attnum = attribute)
  FROM tree JOIN pg_class c ON c.oid = tree.oid JOIN pg_namespace s ON s.oid = relnamespace
  ORDER BY number, depth, c.oid)sql";

constexpr const char* kColumnsQuery = R"sql(
  SELECT number - 1, attname, attnum, atttypid, atttypmod, attndims, attgenerated <> ''
  FROM unnest($1::oid[]) WITH ORDINALITY AS given (oid, number) JOIN pg_attribute ON attrelid = given.oid
  WHERE attnum > 0 AND NOT attisdropped ORDER BY number, attnum)sql";

constexpr const char* kLabelsQuery = R"sql(
  SELECT enumtypid, oid || enumlabel FROM pg_enum WHERE enumtypid = ANY ($1::oid[])
  UNION ALL
  SELECT t.oid, string_agg(attnum || ' ' || atttypid, ' ' ORDER BY attnum)
  FROM pg_type t JOIN pg_attribute ON attrelid = typrelid WHERE t.oid = ANY ($1::oid[]) GROUP BY t.oid)sql";

/// How many rows tell the scale of a `numeric`. A later one may raise it.
constexpr int kSampledRows = 10'000;

/// A row of `kRelationsQuery`.
struct PgRelation {
  PgRelation(const PgRows& rows, std::size_t row)
      : oid(rows.number(row, 1)),
        name(rows.text(row, 2)),
        kind(rows.text(row, 3)),
        persistence(rows.text(row, 4)),
        identity(rows.text(row, 5)),
        stamp(rows.text(row, 6)),
        other_owner(rows.text(row, 7)),
        is_readable(rows.flag(row, 8)),
        publication_entry(rows.text(row, 9)),
        key(StringUtil::Split(rows.text(row, 10), '\x01')) {}

  bool is_partitioned() const { return kind == "p"; }

  std::int64_t oid;
  std::string name;
  std::string kind;
  std::string persistence;
  std::string identity;
  /// Changes when it gets another file, is attached again, or has been without its key.
  std::string stamp;
  /// Empty if the user counts as its owner.
  std::string other_owner;
  bool is_readable;
  std::string publication_entry;
  /// That of its replica identity if that is an index, and else its primary key.
  std::vector<std::string> key;
};

/// A row of `kColumnsQuery`.
struct PgAttribute {
  PgTable::Column column;
  std::string number;
  bool is_generated = false;
};

std::string obstacle_in(const PgRelation& leaf, const PgRelation& root, const std::string& user) {
  if (leaf.kind != "r")
    return leaf.name + " is not a plain or partitioned table, so the log lacks its changes";
  if (leaf.oid != root.oid && !root.is_partitioned())
    return leaf.name + " inherits from " + root.name + "; only tables without heirs can be followed";
  if (leaf.persistence != "p")
    return leaf.name + " is not logged; run ALTER TABLE " + leaf.name + " SET LOGGED";
  const bool tells_key =
      leaf.identity != "n" && !root.key.empty() && std::ranges::is_permutation(leaf.key, root.key);
  if (leaf.identity != "f" && !tells_key) {
    return leaf.name +
           " has no key in the log, so publishing it would make every UPDATE and DELETE on it fail; run "
           "ALTER TABLE " +
           leaf.name + " REPLICA IDENTITY FULL" +
           (root.key.empty() ? ", or give " + root.name + " a primary key that is not deferrable" : "");
  }
  if (!leaf.other_owner.empty()) {
    return "only its owner can publish " + leaf.name + "; run GRANT " + leaf.other_owner + " TO " +
           sql_identifier(user) + ", or connect as that role";
  }
  if (!leaf.is_readable)
    return "cannot read " + leaf.name + "; run GRANT SELECT ON " + leaf.name + " TO " + sql_identifier(user);
  return {};
}

/// Returns what keeps the source from having them, or nothing.
std::string choose_columns(PgTable& table, const std::vector<PgAttribute>& attributes,
                           const SourceSettings& settings, std::string& shape) {
  const auto take = [&](const PgAttribute& attribute) {
    const PgTable::Column& column = table.columns.emplace_back(attribute.column);
    shape += " " + attribute.number + " " + std::to_string(column.oid) + " " +
             column.type.sql_type().ToString() + " " + column.name;
  };
  const auto name_of = [](const PgAttribute& attribute) { return attribute.column.name; };
  const std::vector<std::string>& listed = settings.declared.empty() ? settings.chosen : settings.declared;
  for (const std::string& name : listed) {
    auto found = std::ranges::find(attributes, name, name_of);
    if (found == attributes.end())
      found = std::ranges::find(attributes, StringUtil::Lower(name),
                                [&](const PgAttribute& each) { return StringUtil::Lower(name_of(each)); });
    if (found == attributes.end()) return table.name + " has no column " + name;
    if (found->is_generated)
      return "the log lacks " + name + ", a generated column of " + table.name + "; compute it in a view";
    take(*found);
  }
  for (const PgAttribute& attribute : listed.empty() ? attributes : std::vector<PgAttribute>())
    attribute.is_generated ? table.left_out.push_back(attribute.column.name) : take(attribute);
  duckdb::identifier_set_t names;
  for (const PgTable::Column& column : table.columns) {
    if (!names.emplace(column.name).second)
      return table.name + " would give two columns named " + column.name +
             ", as letter case does not count here; list the columns that you need";
  }
  return table.columns.empty() ? table.name + " has no columns" : "";
}

std::string choose_key(PgTable& table, const std::vector<PgRelation>& relations,
                       const SourceSettings& settings) {
  const std::vector<std::string>& key = relations.front().key;
  const auto is_same = [](const std::string& a, const std::string& b) { return StringUtil::CIEquals(a, b); };
  if (!settings.key.empty() && !std::ranges::is_permutation(settings.key, key, is_same))
    return "the key comes from " + table.name +
           (key.empty() ? ", which has none" : ", where it is " + pg_list(key));
  for (const std::string& name : key) {
    const auto found = std::ranges::find(table.columns, name, &PgTable::Column::name);
    if (found != table.columns.end()) {
      table.key.push_back(found - table.columns.begin());
      continue;
    }
    table.key.clear();
    for (const PgRelation& leaf : relations) {
      if (leaf.is_partitioned() || leaf.identity == "f") continue;
      return "the log names the rows of " + table.name + " by " + name +
             ", which the source would lack; list that column, or run ALTER TABLE " + leaf.name +
             " REPLICA IDENTITY FULL";
    }
    break;
  }
  return {};
}

PgTable describe_table(const std::vector<PgRelation>& relations, const std::vector<PgAttribute>& attributes,
                       const SourceSettings& settings, const PgConnection& connection) {
  if (relations.empty()) return {connection.uri() + " has no table " + settings.table};
  const PgRelation& root = relations.front();
  PgTable table{.name = root.name};
  for (const PgRelation& leaf : relations) {
    if (leaf.is_partitioned()) continue;
    if (std::string obstacle = obstacle_in(leaf, root, connection.user()); !obstacle.empty())
      return {obstacle};
    table.leaves.push_back({leaf.oid, leaf.name, !leaf.publication_entry.empty()});
    table.mark.leaves[leaf.oid] = hash64(leaf.stamp + " " + leaf.publication_entry);
  }
  std::string shape = std::to_string(root.oid);
  table.obstacle = choose_columns(table, attributes, settings, shape);
  if (table.obstacle.empty()) table.obstacle = choose_key(table, relations, settings);
  if (!table.obstacle.empty()) return {table.obstacle};
  for (const std::size_t column : table.key) shape += " " + std::to_string(column);
  table.mark.shape = hash64(shape);
  return table;
}

}  // namespace

TableMark TableMark::decode(const std::string& bytes) {
  store::RecordReader in(bytes);
  TableMark mark{in.number()};
  for (const auto& leaf :
       in.list([](store::RecordReader& item) { return std::array{item.number(), item.number()}; }))
    mark.leaves[static_cast<std::int64_t>(leaf[0])] = leaf[1];
  for (const std::uint64_t label : in.list([](store::RecordReader& item) { return item.number(); }))
    mark.labels.insert(label);
  return mark;
}

std::string TableMark::encode() const {
  store::RecordWriter out;
  out.number(shape);
  out.list(leaves, [](store::RecordWriter& item, const auto& leaf) {
    item.number(leaf.first);
    item.number(leaf.second);
  });
  out.list(labels, [](store::RecordWriter& item, std::uint64_t label) { item.number(label); });
  return out.finish();
}

std::string TableMark::break_since(const TableMark& then) const {
  if (shape != then.shape) return "its table was replaced, or has other columns or another key";
  if (!std::ranges::includes(labels, then.labels)) return "the type of one of its columns has changed";
  for (const auto& [oid, hash] : then.leaves) {
    if (!leaves.contains(oid)) return "a partition has left its table";
    if (leaves.at(oid) != hash)
      return "its table was truncated or rewritten, or was for a time without its key, parent or publication";
  }
  return {};
}

PgCatalog::PgCatalog(PgConnection& connection, std::string publication)
    : connection_(connection), publication_(std::move(publication)) {
  // A catalog may be large, and the planner cannot tell how little of it is wanted.
  connection.run(
      "SET enable_hashjoin = off; SET enable_mergejoin = off; SET plan_cache_mode = force_generic_plan");
}

std::vector<PgTable> PgCatalog::survey(std::span<const FollowedTable> sources) {
  std::vector<std::string> names;
  for (const FollowedTable& source : sources) names.push_back(source.settings.table);
  std::vector<std::vector<PgRelation>> relations(sources.size());
  const PgRows found = connection_.run_prepared(kRelationsQuery, {pg_array(names), publication_});
  for (std::size_t row = 0; row < found.size(); ++row)
    relations.at(found.number(row, 0)).emplace_back(found, row);

  std::vector<std::string> roots;
  for (const auto& tree : relations) roots.push_back(std::to_string(tree.empty() ? 0 : tree.front().oid));
  std::vector<std::vector<PgAttribute>> attributes(sources.size());
  const PgRows columns = connection_.run_prepared(kColumnsQuery, {pg_array(roots)});
  for (std::size_t row = 0; row < columns.size(); ++row) {
    const std::int64_t oid = columns.number(row, 3);
    const PgType type =
        types_.find(connection_, oid, columns.number(row, 4), static_cast<int>(columns.number(row, 5)));
    attributes.at(columns.number(row, 0))
        .push_back({{columns.text(row, 1), oid, type}, columns.text(row, 2), columns.flag(row, 6)});
  }
  std::vector<PgTable> tables;
  for (std::size_t i = 0; i < sources.size(); ++i)
    tables.push_back(describe_table(relations[i], attributes[i], sources[i].settings, connection_));
  add_labels(tables);
  return tables;
}

void PgCatalog::add_labels(std::vector<PgTable>& tables) {
  std::vector<std::string> types;
  std::map<std::int64_t, std::set<PgTable*>> users;
  for (PgTable& table : tables) {
    for (const PgTable::Column& column : table.columns) {
      if (column.type.changeable != 0 && users[column.type.changeable].insert(&table).second)
        types.push_back(std::to_string(column.type.changeable));
    }
  }
  if (types.empty()) return;
  const PgRows labels = connection_.run_prepared(kLabelsQuery, {pg_array(types)});
  for (std::size_t row = 0; row < labels.size(); ++row) {
    for (PgTable* table : users[labels.number(row, 0)])
      table->mark.labels.insert(hash64(labels.text(row, 1)));
  }
}

TableShape PgCatalog::shape_of(const PgTable& table, const FollowedTable& source, const Warn& warn) {
  TableShape shape{.key = table.key};
  for (const PgTable::Column& column : table.columns) {
    const auto found = std::ranges::find_if(source.columns, [&](const store::Column& each) {
      return StringUtil::CIEquals(each.name, column.name);
    });
    const store::Column* current = found == source.columns.end() ? nullptr : &*found;
    if (current != nullptr && Schema::is_declared(column.name, source.settings)) {
      shape.columns.push_back({current->name, current->type});
      continue;
    }
    PgType type = column.type;
    if (type.form == PgType::Form::kNumeric && !Schema::is_declared(column.name, source.settings))
      type.element = decimal_for(table, column, current, warn);
    shape.columns.push_back({column.name, type.sql_type()});
  }
  for (const std::size_t column : table.key) shape.columns[column].not_null = true;
  if (!table.left_out.empty())
    warn("the log lacks the generated columns of " + table.name +
         ", so its source does too: " + pg_list(table.left_out));
  return shape;
}

/// A column that is a number already stays one, since its readers would give other results on text.
duckdb::LogicalType PgCatalog::decimal_for(const PgTable& table, const PgTable::Column& column,
                                           const store::Column* current, const Warn& warn) {
  duckdb::LogicalType was = current != nullptr ? current->type : duckdb::LogicalType::VARCHAR;
  while (was.id() == duckdb::LogicalTypeId::LIST)
    was = duckdb::LogicalType(duckdb::ListType::GetChildType(was));
  const bool is_number = was.id() == duckdb::LogicalTypeId::DECIMAL;
  if (is_number && !column.type.is_open) return column.type.element;
  const std::string name = sql_identifier(column.name);
  const PgRows sample = connection_.run(
      "SELECT max(scale(x)), max(length(ltrim(trunc(abs(x))::text, '0'))), bool_or(scale(x) IS NULL) FROM "
      "(SELECT " +
      (column.type.dimensions > 0 ? "unnest(" + name + ")" : name) + "::numeric AS x FROM " + table.name +
      " LIMIT " + std::to_string(kSampledRows) + ") AS sample WHERE x IS NOT NULL");
  const bool fits =
      !sample.flag(0, 2) && std::cmp_less_equal(sample.number(0, 0) + sample.number(0, 1), kDecimalDigits);
  if (!fits && !is_number) {
    warn("column " + column.name + " of " + table.name +
         " is read as text, because it holds NaN, an infinity or over 38 digits");
    return duckdb::LogicalType::VARCHAR;
  }
  if (!column.type.is_open) return column.type.element;
  const std::int64_t scale = std::max<std::int64_t>(fits ? sample.number(0, 0) : 0,
                                                    is_number ? duckdb::DecimalType::GetScale(was) : 0);
  return duckdb::LogicalType::DECIMAL(kDecimalDigits, static_cast<std::uint8_t>(scale));
}

void check_can_follow(PgConnection& connection, const PgAddress& address) {
  const PgRows server = connection.run(
      "SELECT pg_is_in_recovery(), current_setting('wal_level'), has_database_privilege(current_database(), "
      "'CREATE'), "
      "rolsuper OR rolreplication FROM pg_roles WHERE rolname = session_user");
  const std::string user = sql_identifier(connection.user());
  if (server.flag(0, 0)) throw InputError(address.uri + " is a standby; name its primary");
  if (server.text(0, 1) != "logical") {
    throw InputError(address.uri + " has wal_level = " + server.text(0, 1) +
                     "; run ALTER SYSTEM SET wal_level = logical, and restart the server");
  }
  // A hosted server may give the right in a way of its own, so only trying tells.
  try {
    const PgConnection trial(address, {}, PgConnection::Use::kReplication);
  } catch (const Unreachable&) {
    throw;
  } catch (const InputError& refusal) {
    throw InputError(refusal.what() + (server.flag(0, 3) ? "; check max_wal_senders and pg_hba.conf"
                                                         : "; run ALTER ROLE " + user + " REPLICATION"));
  }
  if (!server.flag(0, 2)) {
    throw InputError(address.uri + " does not let " + user +
                     " create a publication; run GRANT CREATE ON DATABASE " +
                     sql_identifier(connection.database()) + " TO " + user);
  }
}

}  // namespace deltaic::connectors
