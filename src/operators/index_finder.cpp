#include "base/hash.hpp"
#include "operators/emitter.hpp"
#include "operators/finder.hpp"
#include "operators/revision_walk.hpp"

namespace deltaic::operators {
namespace {

std::vector<Field> key_fields(const Layout& layout) {
  std::vector<Field> fields;
  for (std::size_t part = 0; part < layout.key_parts(); ++part) fields.push_back(Field::key(part));
  return fields;
}

class IndexFinder final : public Finder {
 public:
  IndexFinder(Candidates& found, Visit visit_found, const Revision& rows, const Layout& layout,
              const plan::Columns& columns)
      : Finder(found, std::move(visit_found)),
        encoder_(key_fields(layout), layout.key_parts()),
        walk_(rows),
        emitter_(layout, nullptr, columns, 0,
                 [this](Worker, const Batch& batch) { visit(batch.rows, true); }) {}

  void look_up(const duckdb::DataChunk& keys) override { encoder_.encode(keys); }

  Keys find(const Keys& keys, Window window) override {
    Keys rest;
    for (const duckdb::sel_t key : keys) {
      const std::string_view bytes = encoder_.key(key);
      walk_.seek_key(hash32(bytes), bytes);
      std::size_t number = 0;
      for (; walk_.valid() && number < window.end; ++number) {
        const Row row = walk_.take();
        if (number < window.first) continue;
        found().add(key, static_cast<duckdb::sel_t>(found().count), row.before, row.after);
        emitter_.emit(1, row.bytes.data());
      }
      if (walk_.valid()) rest.push_back(key);
    }
    emitter_.flush();
    return rest;
  }

 private:
  RowEncoder encoder_;
  RevisionWalk walk_;
  Emitter emitter_;
};

}  // namespace

MakeFinder find_in_index(Revision rows, const Layout& layout, const plan::Columns& columns) {
  return [rows = std::move(rows), &layout, &columns](Candidates& found, Finder::Visit visit) {
    return std::make_unique<IndexFinder>(found, std::move(visit), rows, layout, columns);
  };
}

}  // namespace deltaic::operators
