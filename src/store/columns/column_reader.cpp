#include <fsst.h>

#include <duckdb/common/vector/dictionary_vector.hpp>
#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>

#include "deltaic/error.hpp"
#include "store/columns/column_file.hpp"
#include "store/columns/packing.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {
namespace {

using duckdb::FlatVector;
using Chosen = std::span<const std::uint32_t>;

/// The zeros and the two counts.
constexpr std::size_t kFileEndBytes = 32;
static_assert(kFileEndBytes >= kPackingPadding && kFileEndBytes >= kDecodePadding);
/// One code of FSST stands for at most this many bytes.
constexpr std::size_t kLongestSymbol = 8;

std::size_t count_of(std::size_t rows, Chosen chosen) { return chosen.empty() ? rows : chosen.size(); }

void read_nulls(std::string_view& bytes, std::size_t rows, Chosen chosen, duckdb::Vector& out) {
  if (*take_bytes(bytes, 1) == 0) return;
  const char* const bits = take_bytes(bytes, kBlockRows / 8);
  duckdb::ValidityMask& validity = FlatVector::ValidityMutable(out);
  if (chosen.empty() && rows == kBlockRows) {
    validity.Initialize(kBlockRows);
    std::memcpy(validity.GetData(), bits, kBlockRows / 8);
    return;
  }
  for (std::size_t i = 0; i < count_of(rows, chosen); ++i) {
    const std::size_t row = chosen.empty() ? i : chosen[i];
    if ((bits[row / 8] >> row % 8 & 1) == 0) validity.SetInvalid(i);
  }
}

template <class Unsigned>
void read_integers(std::string_view& bytes, std::size_t rows, Chosen chosen, Unsigned* out) {
  const Packed packed(bytes, rows);
  if (chosen.empty()) packed.unpack(out);
  for (const std::uint32_t row : chosen) *out++ = static_cast<Unsigned>(packed[row]);
}

template <class T>
void read_numbers(std::string_view bytes, std::size_t rows, Chosen chosen, T* out) {
  const auto scale = load<std::uint8_t>(take_bytes(bytes, 1));
  if (scale > kPowersOfTen.size()) throw Malformed{};
  if constexpr (std::is_integral_v<T>) {
    read_integers(bytes, rows, chosen, reinterpret_cast<std::make_unsigned_t<T>*>(out));
  } else {
    const std::size_t count = count_of(rows, chosen);
    std::array<std::uint64_t, kBlockRows> integers;
    for (std::size_t half = 0; half < sizeof(T); half += 8) {
      read_integers(bytes, rows, chosen, integers.data());
      if constexpr (std::is_floating_point_v<T>) {
        for (std::size_t i = 0; scale > 0 && i < count; ++i)
          out[i] = static_cast<T>(static_cast<double>(static_cast<std::int64_t>(integers[i])) /
                                  kPowersOfTen[scale - 1]);
        if (scale > 0) return;
      }
      for (std::size_t i = 0; i < count; ++i)
        std::memcpy(reinterpret_cast<char*>(out + i) + half, &integers[i],
                    std::min<std::size_t>(sizeof(T), 8));
    }
  }
}

}  // namespace

/// What a column of texts keeps from one block to the next.
struct ColumnFile::Reader::Texts {
  /// Calls `use` with each one's number and bytes, which are followed by `kDecodePadding` readable ones.
  template <class Use>
  void for_each(std::string_view bytes, std::size_t rows, Chosen chosen, Use use) {
    const auto plain_size = load<std::uint64_t>(take_bytes(bytes, 8));
    const Packed ends(bytes, rows);
    if (plain_size > 0 && (!symbols || plain_size > kLongestSymbol * bytes.size())) throw Malformed{};
    // With this room behind its output, FSST copies whole symbols.
    constexpr std::size_t kRoom = 64;
    if (plain_size > 0 && plain.size() < plain_size + kRoom) plain.resize(plain_size + kRoom);
    std::size_t used = 0;
    std::uint64_t end = 0;
    for (std::size_t i = 0; i < count_of(rows, chosen); ++i) {
      const std::size_t row = chosen.empty() ? i : chosen[i];
      const std::uint64_t start = chosen.empty() ? end : row == 0 ? 0 : ends[row - 1];
      end = ends[row];
      if (start > end || end > bytes.size()) throw Malformed{};
      if (plain_size == 0) {
        use(i, std::string_view(bytes.data() + start, end - start));
        continue;
      }
      const std::size_t size = duckdb_fsst_decompress(
          &*symbols, end - start, reinterpret_cast<const unsigned char*>(bytes.data() + start),
          plain.size() - used, reinterpret_cast<unsigned char*>(plain.data() + used));
      if (size > plain_size - used) throw Malformed{};
      use(i, std::string_view(plain.data() + std::exchange(used, used + size), size));
    }
  }

  std::optional<duckdb_fsst_decoder_t> symbols;
  std::string plain;
  duckdb::buffer_ptr<duckdb::DictionaryEntry> dictionary;
};

ColumnFile::ColumnFile(const Blob& blob) : blob_(blob) {
  if (blob.size() < kFileEndBytes) fail();
  const char* const counts = blob.read(blob.size() - 16, 16);
  rows_ = load<std::uint64_t>(counts);
  columns_ = load<std::uint64_t>(counts + 8);
  if (columns_ > (blob.size() - kFileEndBytes) / 8 || rows_ / kBlockRows > blob.size()) fail();
  end_ = blob.size() - kFileEndBytes - 8 * columns_;
}

std::string_view ColumnFile::bytes(Extent extent) const {
  if (extent.start > end_ || extent.size > end_ - extent.start) fail();
  return {blob_.read(extent.start, extent.size), extent.size};
}

void ColumnFile::fail() const {
  throw StoreError(blob_.space().path_of(blob_.ref()).string() +
                   " is damaged: it does not hold the columns that it should");
}

ColumnFile::Reader::Reader(const ColumnFile& file, std::size_t column, duckdb::LogicalType type)
    : file_(file), type_(std::move(type)) {
  if (column >= file.columns_) file.fail();
  head_at_ = load<std::uint64_t>(file.blob_.read(file.end_ + 8 * column, 8));
  head_ = load<ColumnHead>(file.bytes({head_at_, sizeof head_}).data());
  if (head_.entries > kMostDictionaryEntries) file.fail();
}

ColumnFile::Reader::Reader(Reader&&) noexcept = default;
ColumnFile::Reader::~Reader() = default;

BlockEntry ColumnFile::Reader::entry(std::size_t block) const {
  return load<BlockEntry>(
      file_.bytes({head_at_ + sizeof head_ + block * sizeof(BlockEntry), sizeof(BlockEntry)}).data());
}

void ColumnFile::Reader::read(std::size_t block, Chosen chosen, duckdb::Vector& out) try {
  std::string_view bytes = file_.bytes(entry(block).bytes);
  const std::size_t rows = file_.rows_in(block);
  read_nulls(bytes, rows, chosen, out);
  const auto read_fixed = [&]<class T>(T /*value*/) {
    read_numbers(bytes, rows, chosen, reinterpret_cast<T*>(FlatVector::GetDataMutable(out)));
  };
  if (with_fixed_size(type_, read_fixed)) return;
  if (type_.InternalType() != duckdb::PhysicalType::VARCHAR) return read_nested(bytes, rows, chosen, out);
  if (head_.entries > 0) return read_codes(bytes, rows, chosen, out);
  auto* const values = FlatVector::GetDataMutable<duckdb::string_t>(out);
  texts().for_each(bytes, rows, chosen, [&](std::size_t i, std::string_view text) {
    values[i] = duckdb::string_t(text.data(), static_cast<std::uint32_t>(text.size()));
  });
} catch (const Malformed&) {
  file_.fail();
}

ColumnFile::Reader::Texts& ColumnFile::Reader::texts() {
  if (texts_) return *texts_;
  auto texts = std::make_unique<Texts>();
  const std::string_view shared = file_.bytes(head_.shared);
  if (head_.entries > 0) {
    texts->dictionary = duckdb::DictionaryVector::CreateReusableDictionary(type_, head_.entries + 1);
    duckdb::Vector& entries = texts->dictionary->data;
    texts->for_each(shared, head_.entries, {}, [&](std::size_t i, std::string_view text) {
      FlatVector::GetDataMutable<duckdb::string_t>(entries)[i] =
          duckdb::StringVector::AddStringOrBlob(entries, text.data(), text.size());
    });
    FlatVector::SetNull(entries, head_.entries, true);
  } else if (!shared.empty()) {
    const auto* table = reinterpret_cast<const unsigned char*>(shared.data());
    if (duckdb_fsst_import(&texts->symbols.emplace(), table, shared.size()) != shared.size())
      throw Malformed{};
  }
  return *(texts_ = std::move(texts));
}

void ColumnFile::Reader::read_codes(std::string_view bytes, std::size_t rows, Chosen chosen,
                                    duckdb::Vector& out) {
  const std::size_t count = count_of(rows, chosen);
  duckdb::SelectionVector codes(count);
  read_integers(bytes, rows, chosen, codes.data());
  if (*std::max_element(codes.data(), codes.data() + count) > head_.entries) throw Malformed{};
  out.Dictionary(texts().dictionary, codes, count);
}

void ColumnFile::Reader::read_nested(std::string_view bytes, std::size_t rows, Chosen chosen,
                                     duckdb::Vector& out) {
  std::vector<const char*> positions(count_of(rows, chosen));
  texts().for_each(bytes, rows, chosen,
                   [&](std::size_t i, std::string_view text) { positions[i] = text.data(); });
  decode_column(positions.data(), positions.size(), out);
}

}  // namespace deltaic::store
