// A dataset is a materialized view, and its versions are moments of that view's history.
//
// They are listed in a note, as a record (see store/files/record.hpp): the view's changed rows at the last
// one, and then for each its object and the store's version. A view loses its history when its columns
// change, so the old one then stays behind as a table.
#pragma once

#include "frames/chains/workspace.hpp"

namespace deltaic::frames::chains {

class DatasetVersions {
 public:
  DatasetVersions(const store::Transaction& transaction, store::Name dataset);

  std::uint64_t count() const { return saves_.size(); }
  std::optional<store::Version> last_saved() const;
  /// SQL for the rows of a version, or a `QueryError`.
  std::string table_at(std::uint64_t version) const;

  /// Adds a version, unless the view's rows are those of the last. Spares the tables of all versions.
  void note_save(store::Transaction& transaction, Workspace& workspace);
  void forget(store::Transaction& transaction) const;

 private:
  struct Save {
    store::ObjectId object = 0;
    store::Version version = 0;
  };

  std::string note_key() const;

  const store::Transaction& transaction_;
  store::Name dataset_;
  std::uint64_t changed_rows_ = 0;
  std::vector<Save> saves_;
};

/// Turns the dataset's view into a table of the workspace. Its readers must be given another object.
void retire_view(store::Transaction& transaction, const Workspace& workspace, store::ObjectId view);

}  // namespace deltaic::frames::chains
