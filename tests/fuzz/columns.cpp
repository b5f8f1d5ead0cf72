// A file of columns may be altered after its pages have passed their checksums, so its reader must stand any
// bytes.
#include "deltaic/error.hpp"
#include "fuzz.hpp"
#include "store/columns/column_file.hpp"

namespace deltaic::fuzz {
namespace {

/// Has each encoding but that of nested values, which are decoded as rows are.
struct SoundColumns {
  SoundColumns() {
    const auto result = sql::run(connection().session().user(), R"(
        SELECT nullif(i % 9, 0), (i % 3)::TINYINT, i / 4, i::HUGEINT << 70, (i % 5)::VARCHAR, repeat('and so on', 15) || i
        FROM range(2100) r(i))");
    types = result->Collection().Types();
    const BlobPtr blob = store::write_column_file(connection().storage().scratch(), result->Collection());
    bytes.assign(blob->read(0, blob->size()), blob->size());
  }

  Types types;
  std::string bytes;
};

}  // namespace

void read_columns(std::string_view changes) try {
  static const SoundColumns sound;
  std::string bytes = sound.bytes;
  Choices in(changes);
  const std::array<std::uint32_t, 2> some{static_cast<std::uint32_t>(in.below(20)), 51};
  const auto chosen = std::span(some).first(in.below(3));
  while (!in.rest().empty()) {
    const std::size_t place = in.any<std::uint16_t>() % bytes.size();
    bytes[place] = in.any<char>();
  }
  BlobWriter writer(connection().storage().scratch(), BlobKind::kColumnFile, SIZE_MAX);
  writer.append(bytes);
  const BlobPtr blob = writer.finish();
  const store::ColumnFile file(*blob);
  // The catalog knows how many rows a piece has.
  if (file.rows() != 2100) return;
  for (std::size_t column = 0; column < sound.types.size(); ++column) {
    store::ColumnFile::Reader reader(file, column, sound.types[column]);
    for (std::size_t block = 0; block < file.blocks(); ++block) {
      duckdb::Vector values(sound.types[column]);
      chosen.empty() ? reader.read(block, values) : reader.gather(chosen, values);
    }
  }
} catch (const StoreError&) {
  return;
}

}  // namespace deltaic::fuzz
