#include "streams/sources/forgetting.hpp"

#include "connectors/contract/uri.hpp"
#include "connectors/files/file_bookmark.hpp"
#include "connectors/files/folder_walk.hpp"
#include "connectors/files/listing.hpp"
#include "sql/alter.hpp"
#include "streams/sources/file_writer.hpp"
#include "streams/sources/source_reader.hpp"
#include "streams/sources/superseded.hpp"

namespace deltaic::streams {
namespace {

class FileGlob {
 public:
  explicit FileGlob(const std::string& glob)
      : of_names_(duckdb::StringUtil::Split(glob, "/")),
        of_paths_(duckdb::StringUtil::Split(connectors::absolute_uri(glob), "/")),
        text_(glob) {}

  bool takes_name(const std::string& name) const {
    return name == text_ || connectors::matches(of_names_, name, false);
  }
  bool takes(const connectors::FileMark& mark, const std::string& uri) const {
    return takes_name(mark.origin.name) || takes_name(connectors::name_in(uri, mark.path)) ||
           connectors::matches(
               of_paths_, duckdb::StringUtil::Join(duckdb::StringUtil::Split(mark.path, "/"), "/"), false);
  }

 private:
  std::vector<std::string> of_names_;
  std::vector<std::string> of_paths_;
  std::string text_;
};

void check_can_forget(const store::Object& source) {
  if (!source.definition->is_source())
    throw QueryError(source.name() + " is a " + source.kind().name() + ", not a source");
  const auto settings = connectors::SourceSettings::of(*source.definition);
  if (!settings.reads_files())
    throw QueryError(source.name() + " does not read files, so it has none to forget");
  if (settings.mode != connectors::SourceSettings::Mode::kAppend)
    throw QueryError("the rows of " + source.name() + " follow its files; remove the files, and refresh");
  if (source.is_on_shards())
    throw QueryError(
        "FORGET is not supported for " + source.name() +
        ", which has a shard_key; with on_replace = 'replace', emptying a file takes its rows away");
  if (!source.kind().keeps_rows())
    throw ConflictError(source.name() + " does not keep its rows, so it cannot take them back");
}

/// A log that was rotated away has rows, but no mark any more.
void add_files_with_rows(store::Transaction& transaction, const store::Object& source, const FileGlob& glob,
                         store::FileSet& files) {
  std::vector<store::ObjectPtr> tables{transaction.get(source.id)};
  for (const sql::SideTable table : kSupersededTables) {
    if (store::ObjectPtr rows = superseded_table(transaction, source.id, table, false))
      tables.push_back(rows);
  }
  for (const store::ObjectPtr& table : tables) {
    for (const auto& [origin, ids] : store::list_origins(table->contents)) {
      if (origin.file != 0 && glob.takes_name(origin.name)) files.files.insert(origin.file);
    }
  }
}

/// An append-only source is none for as long as rows leave it, so that its readers are checked and rebuilt.
void declare_append_only(store::Transaction& transaction, store::ObjectId source, bool append_only) {
  const store::ObjectPtr before = transaction.get(source);
  store::Kind kind = before->kind();
  kind.as<store::Source>()->append_only = append_only;
  sql::replace_options(transaction, *before, kind);
}

}  // namespace

void forget_files(Host& host, store::Transaction& transaction, const store::Object& source,
                  const std::string& glob) {
  check_can_forget(source);
  const auto settings = connectors::SourceSettings::of(*source.definition);
  const FileGlob wanted(glob);
  auto bookmark = connectors::FileBookmark::decode(input_bookmark(source));
  bookmark.move_to(settings.uri);
  store::FileSet files;
  add_files_with_rows(transaction, source, wanted, files);
  std::string still_there;
  const auto marks = std::erase_if(bookmark.marks, [&](const auto& entry) {
    const connectors::FileMark& mark = entry.second;
    if (!wanted.takes(mark, settings.uri)) return false;
    if (mark.has_unknown_rows) {
      throw ConflictError("Deltaic 0.1 read " + connectors::shown_path(mark.path) +
                          ", and did not note which rows of " + source.name() +
                          " were its own; drop the source and create it again");
    }
    if (mark.origin.file != 0) files.files.insert(mark.origin.file);
    if (connectors::status_of(mark.path)) still_there = connectors::shown_path(mark.path);
    return true;
  });
  if (marks == 0 && files.empty()) throw QueryError(source.name() + " has read no file that matches " + glob);

  SourceState state = SourceState::of(source);
  declare_append_only(transaction, source.id, false);
  write_files(transaction, source.id, settings, state, files)->finish();
  declare_append_only(transaction, source.id, source.kind().is_append_only());
  views::forget_rejects(transaction, source.id, files);
  state.bookmark = bookmark.encode();
  state.save(transaction, source.id);
  if (!still_there.empty()) host.warn(still_there + " is still there, so the next refresh reads it again");
}

}  // namespace deltaic::streams
