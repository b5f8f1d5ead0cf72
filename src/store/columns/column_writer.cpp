#include <fsst.h>

#include <deque>
#include <numeric>

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/hash.hpp"
#include "store/columns/column_file.hpp"
#include "store/columns/packing.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {
namespace {

using duckdb::string_t;

/// Choosing symbols takes as long as writing this many bytes of text without them.
constexpr std::size_t kBytesWorthSymbols = 256 << 10;
/// Compressing needs twice a block's size in memory.
constexpr std::size_t kLargestCompressedBlock = 8 << 20;

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string_view view_of(const string_t& text) { return {text.GetData(), text.GetSize()}; }

/// A whole column. A NULL has the value before it, or for a text none.
template <class T>
struct Gathered {
  std::vector<T> values;
  /// Empty if there is no NULL.
  std::vector<bool> is_null;
};

template <class T>
Gathered<T> gather(const duckdb::ColumnDataCollection& rows, std::size_t column) {
  Gathered<T> all;
  all.values.reserve(rows.Count());
  for (duckdb::DataChunk& chunk : rows.Chunks({column})) {
    chunk.Flatten();
    const auto* values = reinterpret_cast<const T*>(duckdb::FlatVector::GetData(chunk.data[0]));
    const std::size_t first = all.values.size();
    all.values.insert(all.values.end(), values, values + chunk.size());
    const auto& validity = duckdb::FlatVector::Validity(chunk.data[0]);
    if (validity.CheckAllValid(chunk.size())) continue;
    all.is_null.resize(rows.Count());
    for (std::size_t i = first; i < all.values.size(); ++i) {
      if (validity.RowIsValid(i - first)) continue;
      all.is_null[i] = true;
      if constexpr (std::is_same_v<T, string_t>) {
        all.values[i] = string_t("", 0);
      } else {
        all.values[i] = i > 0 ? all.values[i - 1] : T{};
      }
    }
  }
  return all;
}

/// The texts point into `encoded`.
Gathered<string_t> gather_nested(const duckdb::ColumnDataCollection& rows, std::size_t column,
                                 std::deque<std::string>& encoded) {
  Gathered<string_t> all;
  RowEncoder encoder({Field::exact(0)});
  for (const duckdb::DataChunk& chunk : rows.Chunks({column})) {
    encoder.encode(chunk);
    std::size_t size = 0;
    for (std::size_t i = 0; i < chunk.size(); ++i) size += encoder.row(i).size();
    char* next = encoded.emplace_back(size, '\0').data();
    for (std::size_t i = 0; i < chunk.size(); ++i) {
      const std::size_t copied = encoder.row(i).copy(next, encoder.row(i).size());
      all.values.emplace_back(std::exchange(next, next + copied), static_cast<std::uint32_t>(copied));
    }
  }
  return all;
}

/// The integer that gives exactly this value when it is divided by the power, if there is one.
template <class Float>
std::optional<std::int64_t> scaled(Float value, double power) {
  const double product = value * power;
  if (!(std::abs(product) < 1e15)) return std::nullopt;
  const auto integer = static_cast<std::int64_t>(product + (product < 0 ? -0.5 : 0.5));
  const auto again = static_cast<Float>(static_cast<double>(integer) / power);
  return bytes_of(again) == bytes_of(value) ? std::optional(integer) : std::nullopt;
}

/// Returns the block's scale.
template <class Float>
std::size_t floats_as_integers(std::span<const Float> values, std::span<std::uint64_t> out) {
  for (std::size_t digits = 0; digits < kPowersOfTen.size(); ++digits) {
    std::size_t i = 0;
    for (; i < values.size(); ++i) {
      const auto integer = scaled(values[i], kPowersOfTen[digits]);
      if (!integer) break;
      out[i] = static_cast<std::uint64_t>(*integer);
    }
    if (i == values.size()) return digits + 1;
  }
  using Bits = std::conditional_t<sizeof(Float) == 4, std::uint32_t, std::uint64_t>;
  std::ranges::transform(values, out.begin(), [](Float value) { return std::bit_cast<Bits>(value); });
  return 0;
}

struct Dictionary {
  std::vector<string_t> entries;
  std::vector<std::uint16_t> codes;
};

/// Nothing unless the texts repeat.
std::optional<Dictionary> dictionary_of(const Gathered<string_t>& texts) {
  const std::size_t most = std::min(kMostDictionaryEntries, texts.values.size() / 3);
  Dictionary dictionary;
  dictionary.codes.reserve(texts.values.size());
  // Each holds a code plus one.
  std::vector<std::uint16_t> slots(std::bit_ceil(2 * most + 2));
  for (const string_t& text : texts.values) {
    // DuckDB runs functions on every entry, so each must be a value of the type.
    if (!texts.is_null.empty() && texts.is_null[dictionary.codes.size()]) {
      dictionary.codes.push_back(0);
      continue;
    }
    std::size_t slot = hash64(view_of(text)) & (slots.size() - 1);
    while (slots[slot] != 0 && dictionary.entries[slots[slot] - 1] != text)
      slot = (slot + 1) & (slots.size() - 1);
    if (slots[slot] == 0) {
      if (dictionary.entries.size() == most) return std::nullopt;
      dictionary.entries.push_back(text);
      slots[slot] = static_cast<std::uint16_t>(dictionary.entries.size());
    }
    dictionary.codes.push_back(slots[slot] - 1);
  }
  if (dictionary.entries.empty()) return std::nullopt;
  return dictionary;
}

/// FSST's symbols for some texts.
class Symbols {
 public:
  explicit Symbols(std::span<const string_t> texts) {
    // FSST itself takes a sample, of 16 KB.
    constexpr std::size_t kOffered = 4096;
    for (std::size_t i = 0; i < texts.size(); i += texts.size() / kOffered + 1) offer(texts[i]);
    encoder_.reset(duckdb_fsst_create(sizes_.size(), sizes_.data(), starts_.data(), 0));
  }

  std::string table() const {
    std::array<unsigned char, FSST_MAXHEADER> bytes{};
    return {bytes.begin(), bytes.begin() + duckdb_fsst_export(encoder_.get(), bytes.data())};
  }

  /// Gives their bytes and the end of each, or nothing if that saves less than an eighth of their `size`.
  std::optional<std::string_view> compress(std::span<const string_t> texts, std::size_t size,
                                           std::span<std::uint64_t> ends) {
    if (size == 0 || size > kLargestCompressedBlock) return std::nullopt;
    sizes_.clear();
    starts_.clear();
    for (const string_t& text : texts) offer(text);
    out_.resize(std::max(out_.size(), 2 * size + 16 * texts.size()));
    std::vector<std::size_t> out_sizes(texts.size());
    std::vector<unsigned char*> out_starts(texts.size());
    const std::size_t done =
        duckdb_fsst_compress(encoder_.get(), texts.size(), sizes_.data(), starts_.data(), out_.size(),
                             out_.data(), out_sizes.data(), out_starts.data());
    std::inclusive_scan(out_sizes.begin(), out_sizes.end(), ends.begin());
    if (done < texts.size() || ends.back() > size - size / 8) return std::nullopt;
    return std::string_view(reinterpret_cast<const char*>(out_.data()), ends.back());
  }

 private:
  void offer(const string_t& text) {
    sizes_.push_back(text.GetSize());
    starts_.push_back(reinterpret_cast<unsigned char*>(const_cast<char*>(text.GetData())));
  }

  std::unique_ptr<duckdb_fsst_encoder_t, void (*)(duckdb_fsst_encoder_t*)> encoder_{nullptr,
                                                                                    duckdb_fsst_destroy};
  std::vector<std::size_t> sizes_;
  std::vector<unsigned char*> starts_;
  std::vector<unsigned char> out_;
};

std::size_t size_of(std::span<const string_t> texts) {
  std::size_t size = 0;
  for (const string_t& text : texts) size += text.GetSize();
  return size;
}

class ColumnWriter {
 public:
  explicit ColumnWriter(BlobWriter& file) : file_(file) {}

  template <class T>
  void add_numbers(const Gathered<T>& column) {
    for_each_block(column, true, [&](std::span<const T> values) {
      if constexpr (sizeof(T) == 16) {
        const auto pack_half = [&](std::size_t half, std::string& out) {
          for (std::size_t i = 0; i < values.size(); ++i)
            integers_[i] = load<std::uint64_t>(bytes_of(values[i]).data() + half);
          return pack(integers_, out);
        };
        block_.packing = pack_half(0, start_);
        std::string second;
        start_ += bytes_of(pack_half(8, second));
        start_ += second;
        return;
      } else if constexpr (std::is_floating_point_v<T>) {
        block_.detail = floats_as_integers(values, std::span(integers_));
      } else {
        std::ranges::copy(values, integers_.begin());
      }
      block_.packing = pack(integers_, start_);
    });
  }

  void add_texts(const Gathered<string_t>& column) {
    std::optional<Symbols> symbols;
    if (size_of(column.values) >= kBytesWorthSymbols) {
      const std::string table = symbols.emplace(column.values).table();
      head_.shared.bytes = {file_.size(), table.size()};
      file_.append(table);
    }
    for_each_block(column, true, [&](std::span<const string_t> texts) { write_texts(texts, symbols); });
  }

  void add_codes(const Gathered<string_t>& column, const Dictionary& dictionary) {
    const std::uint64_t start = file_.size();
    std::optional<Symbols> none;
    write_texts(dictionary.entries, none);
    block_.bytes = {start, file_.size() - start};
    head_ = {block_, dictionary.entries.size()};
    std::size_t row = 0;
    for_each_block(column, false, [&](std::span<const string_t> /*texts*/) {
      for (std::uint64_t& code : integers_) {
        code = !column.is_null.empty() && column.is_null[row] ? head_.entries : dictionary.codes[row];
        ++row;
      }
      block_.packing = pack(integers_, start_);
    });
  }

  /// Returns the place of its head.
  std::uint64_t finish() {
    const std::uint64_t place = file_.size();
    file_.append(bytes_of(head_));
    for (const BlockEntry& block : blocks_) file_.append(bytes_of(block));
    return place;
  }

 private:
  /// `write` adds to `block_` and `start_`, and may use `integers_`, which has the block's size.
  template <class T, class Write>
  void for_each_block(const Gathered<T>& column, bool marks_nulls, Write write) {
    for (std::size_t first = 0; first < column.values.size(); first += kBlockRows) {
      const auto values =
          std::span(column.values).subspan(first, std::min(kBlockRows, column.values.size() - first));
      KeyRange keys;
      std::array<std::uint8_t, kBlockRows / 8> bits{};
      bool has_nulls = false;
      if (column.is_null.empty()) {
        for (const T& value : values) keys.add(order_key(value));
      }
      for (std::size_t i = 0; !column.is_null.empty() && i < values.size(); ++i) {
        has_nulls |= marks_nulls && column.is_null[first + i];
        if (column.is_null[first + i]) continue;
        keys.add(order_key(values[i]));
        bits[i / 8] |= 1 << i % 8;
      }
      const std::uint64_t start = file_.size();
      if (has_nulls) start_ = bytes_of(bits);
      block_ = {.null_bytes = start_.size(), .keys = keys};
      integers_.resize(values.size());
      write(values);
      flush();
      block_.bytes = {start, file_.size() - start};
      blocks_.push_back(block_);
    }
  }

  void write_texts(std::span<const string_t> texts, std::optional<Symbols>& symbols) {
    const std::uint64_t size = size_of(texts);
    integers_.resize(texts.size());
    const auto compressed = symbols ? symbols->compress(texts, size, integers_) : std::nullopt;
    for (std::size_t i = 0, end = 0; !compressed && i < texts.size(); ++i)
      integers_[i] = end += texts[i].GetSize();
    block_.detail = compressed ? size : 0;
    block_.packing = pack(integers_, start_);
    flush();
    if (compressed) return file_.append(*compressed);
    for (const string_t& text : texts) file_.append(view_of(text));
  }

  void flush() {
    file_.append(start_);
    start_.clear();
  }

  BlobWriter& file_;
  ColumnHead head_;
  std::vector<BlockEntry> blocks_;
  /// The block so far.
  BlockEntry block_;
  std::string start_;
  std::vector<std::uint64_t> integers_;
};

std::uint64_t write_column(BlobWriter& file, const duckdb::ColumnDataCollection& rows, std::size_t column) {
  const duckdb::LogicalType& type = rows.Types()[column];
  ColumnWriter writer(file);
  if (with_fixed_size(type, [&]<class T>(T /*value*/) { writer.add_numbers(gather<T>(rows, column)); }))
    return writer.finish();
  if (type.InternalType() != duckdb::PhysicalType::VARCHAR) {
    std::deque<std::string> encoded;
    writer.add_texts(gather_nested(rows, column, encoded));
    return writer.finish();
  }
  const Gathered<string_t> texts = gather<string_t>(rows, column);
  const std::optional<Dictionary> dictionary = dictionary_of(texts);
  dictionary ? writer.add_codes(texts, *dictionary) : writer.add_texts(texts);
  return writer.finish();
}

}  // namespace

BlobPtr write_column_file(BlobSpace& space, const duckdb::ColumnDataCollection& rows) {
  BlobWriter file(space, BlobKind::kColumnFile, 0);
  std::vector<std::uint64_t> end;
  for (std::size_t column = 0; column < rows.ColumnCount(); ++column)
    end.push_back(write_column(file, rows, column));
  end.insert(end.end(), {0, 0, rows.Count(), rows.ColumnCount()});
  for (const std::uint64_t number : end) file.append(bytes_of(number));
  return file.finish();
}

}  // namespace deltaic::store
