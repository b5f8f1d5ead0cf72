#include "projects/staged_files.hpp"

#include <duckdb/planner/operator/logical_get.hpp>
#include "base/file_system.hpp"
#include "base/hash.hpp"
#include "connectors/files/listing.hpp"

namespace deltaic::projects {
namespace {

namespace fs = std::filesystem;

constexpr const char* kStagePrefix = ".deltaic-copy-";

/// It alone, if it is a file.
std::vector<fs::path> files_at(const fs::path& place) {
  if (!is_directory(place)) return exists(place) ? std::vector{place} : std::vector<fs::path>();
  std::vector<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(place); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with(kStagePrefix)) entry.disable_recursion_pending();
    if (!entry->is_directory()) files.push_back(*entry);
  }
  return files;
}

/// Without links, so that a link to the file stays one.
fs::path real_place(const std::string& path) {
  const fs::path place = fs::weakly_canonical(fs::absolute(path));
  return place.has_filename() ? place : place.parent_path();
}

}  // namespace

StagedFiles::StagedFiles(sql::Session& session)
    : context_(session.context()), watching_(session, [this](duckdb::LogicalOperator& plan) {
        sql::called_by_duckdb([&] { redirect(plan); });
      }) {}

StagedFiles::~StagedFiles() {
  std::error_code ignored;
  for (const auto& [place, output] : outputs_) fs::remove_all(output.stage, ignored);
}

void StagedFiles::redirect(duckdb::LogicalOperator& plan) {
  using enum duckdb::LogicalOperatorType;
  // Its script names the places of its files.
  if (plan.type == LOGICAL_EXPORT) return;
  for (const auto& child : plan.children) redirect(*child);
  if (plan.type == LOGICAL_COPY_TO_FILE) stage(plan.Cast<duckdb::LogicalCopyToFile>());
  if (plan.type != LOGICAL_GET || outputs_.empty()) return;
  const auto& get = plan.Cast<duckdb::LogicalGet>();
  const std::string function = get.function.GetName().GetIdentifierName();
  if ((function.starts_with("read_") || function == "parquet_scan") && !get.parameters.empty())
    refuse_reading(get.parameters.front());
}

void StagedFiles::stage(duckdb::LogicalCopyToFile& copy) try {
  const std::string path = duckdb::FileSystem::GetFileSystem(context_).ExpandPath(copy.file_path);
  const bool is_device =
      (path.starts_with("/dev/") && !path.starts_with("/dev/shm/")) || path.starts_with("/proc/");
  if (is_device || path.find("://") != std::string::npos || fs::is_other(path)) return;
  const fs::path place = real_place(path);
  const bool writes_folder = copy.partition_output || copy.per_thread_output || copy.rotate ||
                             copy.file_size_bytes.IsValid() || copy.batches_per_file.IsValid();
  if (exists(place) && is_directory(place) != writes_folder)
    throw InputError("cannot write to " + path + ", as it is " + (writes_folder ? "a file" : "a folder"));

  const auto [known, is_new] = outputs_.try_emplace(place);
  Output& output = known->second;
  if (is_new) {
    fs::path near = is_directory(place) ? place : place.parent_path();
    while (!exists(near)) near = near.parent_path();
    // With a name that does not change, the next run removes what a killed one has left.
    output.stage = near / (kStagePrefix + std::to_string(hash64(place.lexically_relative(near).string())));
    remove_all(output.stage);
    create_directory(output.stage);
  }
  if (writes_folder && copy.overwrite_mode == duckdb::CopyOverwriteMode::COPY_OVERWRITE) {
    for (const fs::path& file : files_at(place)) output.outdated.insert(file);
  } else if (writes_folder && copy.overwrite_mode == duckdb::CopyOverwriteMode::COPY_ERROR_ON_CONFLICT &&
             !files_at(place).empty()) {
    throw InputError("the folder " + path +
                     " is not empty; add the option OVERWRITE, OVERWRITE_OR_IGNORE or APPEND");
  }
  copy.file_path = output.stage / place.filename();
} catch (const fs::filesystem_error& error) {
  throw InputError("cannot write to " + copy.file_path + ": " + error.code().message());
}

/// It would find the rows of the last run.
void StagedFiles::refuse_reading(const duckdb::Value& path) const {
  if (path.IsNull()) return;
  if (path.type().id() == duckdb::LogicalTypeId::LIST) {
    for (const duckdb::Value& item : duckdb::ListValue::GetChildren(path)) refuse_reading(item);
    return;
  }
  const std::string pattern = real_place(path.ToString());
  for (const auto& [place, output] : outputs_) {
    if (!(pattern + "/").starts_with(place.string() + "/") && !connectors::would_list(pattern, place))
      continue;
    throw QueryError("cannot read " + path.ToString() +
                     ", as what COPY writes there appears only when the run " +
                     "commits; read the table or query that was copied");
  }
}

void StagedFiles::publish() {
  for (auto& [place, output] : outputs_) {
    try {
      const fs::path staged = output.stage / place.filename();
      std::set<fs::path> folders;
      if (is_directory(staged)) create_directories(place);
      for (const fs::path& file : files_at(staged)) {
        const fs::path target = file == staged ? place : place / file.lexically_relative(staged);
        FileSystem::local().sync_file(file);
        create_directories(target.parent_path());
        fs::rename(file, target);
        output.outdated.erase(target);
        folders.insert(target.parent_path());
      }
      for (fs::path old : output.outdated) {
        fs::remove(old);
        for (old = old.parent_path(); old != place && fs::is_empty(old); old = old.parent_path())
          fs::remove(old);
      }
      for (const fs::path& folder : folders) FileSystem::local().sync_folder(folder);
    } catch (const fs::filesystem_error& error) {
      throw InputError("the run is committed, but " + place.string() +
                       " could not be written: " + error.code().message());
    }
  }
}

}  // namespace deltaic::projects
