// What reading whole blocks and gathering single rows have in common.
#pragma once

#include <fsst.h>
#include <duckdb/common/vector/dictionary_vector.hpp>

#include "store/columns/column_file.hpp"

namespace deltaic::store {

template <class Float>
Float float_of(std::uint64_t integer, std::uint64_t scale) {
  if (scale > kPowersOfTen.size()) throw Malformed{};
  if (scale == 0) return load<Float>(reinterpret_cast<const char*>(&integer));
  return static_cast<Float>(static_cast<double>(static_cast<std::int64_t>(integer)) /
                            kPowersOfTen[scale - 1]);
}

/// What a column of texts keeps from one read to the next.
struct ColumnFile::Reader::Texts {
  /// One code of FSST stands for at most this many bytes.
  static constexpr std::size_t kLongestSymbol = 8;
  /// With this room behind its output, FSST copies whole symbols.
  static constexpr std::size_t kRoom = 64;

  explicit Texts(std::string_view table) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(table.data());
    if (!table.empty() && duckdb_fsst_import(&symbols.emplace(), bytes, table.size()) != table.size())
      throw Malformed{};
  }

  /// Calls `use` with each one's number and bytes, which are followed by `kDecodePadding` readable ones.
  template <class Use>
  void for_each(const Packed& ends, std::size_t rows, std::string_view bytes, std::uint64_t plain_size,
                Use use) {
    if (plain_size > kLongestSymbol * bytes.size()) throw Malformed{};
    if (plain_size > 0 && plain.size() < plain_size + kRoom) plain.resize(plain_size + kRoom);
    std::size_t used = 0;
    std::uint64_t end = 0;
    for (std::size_t i = 0; i < rows; ++i) {
      const std::uint64_t start = std::exchange(end, ends[i]);
      if (start > end || end > bytes.size()) throw Malformed{};
      std::string_view text(bytes.data() + start, end - start);
      if (plain_size > 0) {
        text = expand(text, used);
        used += text.size();
      }
      use(i, text);
    }
  }

  /// Decompresses one text into `plain` from a place on.
  std::string_view expand(std::string_view text, std::size_t place) {
    if (!symbols) throw Malformed{};
    const std::size_t size =
        duckdb_fsst_decompress(&*symbols, text.size(), reinterpret_cast<const unsigned char*>(text.data()),
                               plain.size() - place, reinterpret_cast<unsigned char*>(plain.data() + place));
    if (size > plain.size() - place - kRoom) throw Malformed{};
    return {plain.data() + place, size};
  }

  /// The same for one text by itself, which lasts until the next.
  std::string_view expand(std::string_view text) {
    plain.resize(std::max(plain.size(), kLongestSymbol * text.size() + kRoom));
    return expand(text, 0);
  }

  std::optional<duckdb_fsst_decoder_t> symbols;
  std::string plain;
  duckdb::buffer_ptr<duckdb::DictionaryEntry> dictionary;
};

}  // namespace deltaic::store
