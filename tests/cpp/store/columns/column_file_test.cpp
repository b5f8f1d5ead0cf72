#include "store/columns/column_file.hpp"

#include <gtest/gtest.h>

#include <random>

#include "deltaic/error.hpp"
#include "store/files/blob_folder.hpp"

namespace deltaic::store {
namespace {

TEST(ColumnFile, DamageThatNoChecksumHasCaughtIsNoCrash) {
  constexpr unsigned kSeed = 9;
  SCOPED_TRACE(testing::Message() << "seed " << kSeed);
  std::mt19937 random(kSeed);
  duckdb::DuckDB instance;
  const auto result = duckdb::Connection(instance).Query(R"(
      SELECT nullif(i % 9, 0), i / 4, i::HUGEINT << 70, (i % 5)::VARCHAR, i || repeat(' and so on', 13)
      FROM range(2100) r(i))");
  const Types types = result->Collection().Types();
  ScratchFolder folder;
  const BlobPtr sound = write_column_file(folder, result->Collection());
  const std::string_view original(sound->read(0, sound->size()), sound->size());

  std::size_t refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string bytes(original);
    for (int flips = 0; flips < 30; ++flips) bytes[random() % bytes.size()] = static_cast<char>(random());
    BlobWriter writer(folder, BlobKind::kColumnFile, SIZE_MAX);
    writer.append(bytes);
    const BlobPtr blob = writer.finish();
    try {
      const ColumnFile file(*blob);
      for (std::size_t column = 0; column < types.size(); ++column) {
        ColumnFile::Reader reader(file, column, types[column]);
        for (std::size_t block = 0; block < file.blocks(); ++block) {
          duckdb::Vector values(types[column]);
          reader.read(block, values);
          duckdb::Vector single(types[column]);
          reader.gather(
              std::array{static_cast<std::uint32_t>(block * kBlockRows + random() % file.rows_in(block))},
              single);
        }
      }
    } catch (const StoreError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace deltaic::store
