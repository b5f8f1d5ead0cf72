// Opening a file of columns, and reading whole blocks.
#include <duckdb/common/vector/dictionary_vector.hpp>
#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>

#include "deltaic/error.hpp"
#include "store/columns/column_texts.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {
namespace {

using duckdb::FlatVector;

/// The zeros and the two counts.
constexpr std::size_t kFileEndBytes = 32;
static_assert(kFileEndBytes >= kPackingPadding && kFileEndBytes >= kDecodePadding);

void read_nulls(std::string_view bits, std::size_t rows, duckdb::Vector& out) {
  if (bits.empty()) return;
  if (bits.size() != kBlockRows / 8) throw Malformed{};
  duckdb::ValidityMask& validity = FlatVector::ValidityMutable(out);
  if (rows == kBlockRows) {
    validity.Initialize(kBlockRows);
    std::memcpy(validity.GetData(), bits.data(), bits.size());
    return;
  }
  for (std::size_t row = 0; row < rows; ++row) {
    if ((bits[row / 8] >> row % 8 & 1) == 0) validity.SetInvalid(row);
  }
}

template <class T>
void read_numbers(const Packed& packed, std::uint64_t scale, std::string_view rest, std::span<T> out) {
  if constexpr (std::is_integral_v<T>) {
    packed.unpack(reinterpret_cast<std::make_unsigned_t<T>*>(out.data()));
  } else {
    std::array<std::uint64_t, kBlockRows> integers;
    packed.unpack(integers.data());
    if constexpr (std::is_floating_point_v<T>) {
      for (std::size_t i = 0; i < out.size(); ++i) out[i] = float_of<T>(integers[i], scale);
    } else {
      for (std::size_t i = 0; i < out.size(); ++i) put(reinterpret_cast<char*>(&out[i]), integers[i]);
      const auto second = load<Packing>(take_bytes(rest, sizeof(Packing)));
      Packed(second, rest, out.size()).unpack(integers.data());
      for (std::size_t i = 0; i < out.size(); ++i) put(reinterpret_cast<char*>(&out[i]) + 8, integers[i]);
    }
  }
}

}  // namespace

ColumnFile::ColumnFile(const Blob& blob) : blob_(blob), view_(blob) {
  if (blob.size() < kFileEndBytes) fail();
  const char* const counts = view_.read(blob.size() - 16, 16);
  rows_ = load<std::uint64_t>(counts);
  columns_ = load<std::uint64_t>(counts + 8);
  if (columns_ > (blob.size() - kFileEndBytes) / 8 || rows_ / kBlockRows > blob.size()) fail();
  end_ = blob.size() - kFileEndBytes - 8 * columns_;
}

std::string_view ColumnFile::bytes(Extent extent) const {
  if (extent.start > end_ || extent.size > end_ - extent.start) fail();
  return {view_.read(extent.start, extent.size), extent.size};
}

void ColumnFile::fail() const {
  throw StoreError(blob_.space().path_of(blob_.ref()).string() +
                   " is damaged: it does not hold the columns that it should");
}

ColumnFile::Reader::Reader(const ColumnFile& file, std::size_t column, duckdb::LogicalType type)
    : file_(file), type_(std::move(type)) {
  if (column >= file.columns_) file.fail();
  const auto head_at = load<std::uint64_t>(file.view_.read(file.end_ + 8 * column, 8));
  const char* const head = file.bytes({head_at, sizeof head_ + file.blocks() * sizeof(BlockEntry)}).data();
  head_ = load<ColumnHead>(head);
  entries_ = head + sizeof head_;
  if (head_.entries > kMostDictionaryEntries) file.fail();
}

ColumnFile::Reader::Reader(Reader&&) noexcept = default;
ColumnFile::Reader::~Reader() = default;

void ColumnFile::Reader::read(std::size_t block, duckdb::Vector& out) try {
  const BlockEntry own = entry(block);
  std::string_view bytes = file_.bytes(own.bytes);
  const std::size_t rows = file_.rows_in(block);
  read_nulls({take_bytes(bytes, own.null_bytes), own.null_bytes}, rows, out);
  const Packed packed(own.packing, bytes, rows);
  const auto read_fixed = [&]<class T>(T /*value*/) {
    read_numbers(packed, own.detail, bytes,
                 std::span(reinterpret_cast<T*>(FlatVector::GetDataMutable(out)), rows));
  };
  if (with_fixed_size(type_, read_fixed)) return;

  if (type_.InternalType() != duckdb::PhysicalType::VARCHAR) {
    std::vector<const char*> positions(rows);
    texts().for_each(packed, rows, bytes, own.detail,
                     [&](std::size_t i, std::string_view text) { positions[i] = text.data(); });
    return decode_column(positions.data(), rows, out);
  }
  if (head_.entries > 0) return read_codes(packed, rows, out);
  auto* const values = FlatVector::GetDataMutable<duckdb::string_t>(out);
  texts().for_each(packed, rows, bytes, own.detail, [&](std::size_t i, std::string_view text) {
    values[i] = duckdb::string_t(text.data(), static_cast<std::uint32_t>(text.size()));
  });
} catch (const Malformed&) {
  file_.fail();
}

ColumnFile::Reader::Texts& ColumnFile::Reader::texts() {
  if (!texts_) texts_ = std::make_unique<Texts>(head_.entries == 0 ? file_.bytes(head_.shared.bytes) : "");
  return *texts_;
}

void ColumnFile::Reader::read_codes(const Packed& packed, std::size_t rows, duckdb::Vector& out) {
  if (!texts().dictionary) {
    auto dictionary = duckdb::DictionaryVector::CreateReusableDictionary(type_, head_.entries + 1);
    duckdb::Vector& entries = dictionary->data;
    std::string_view bytes = file_.bytes(head_.shared.bytes);
    const Packed ends(head_.shared.packing, bytes, head_.entries);
    texts().for_each(ends, head_.entries, bytes, 0, [&](std::size_t i, std::string_view text) {
      FlatVector::GetDataMutable<duckdb::string_t>(entries)[i] =
          duckdb::StringVector::AddStringOrBlob(entries, text.data(), text.size());
    });
    FlatVector::SetNull(entries, head_.entries, true);
    texts().dictionary = std::move(dictionary);
  }
  duckdb::SelectionVector codes(rows);
  packed.unpack(codes.data());
  if (*std::max_element(codes.data(), codes.data() + rows) > head_.entries) throw Malformed{};
  out.Dictionary(texts().dictionary, codes, rows);
}

}  // namespace deltaic::store
