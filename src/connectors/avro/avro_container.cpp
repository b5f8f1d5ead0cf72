#include "connectors/avro/avro_container.hpp"

#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include "base/hash.hpp"
#include "base/varint.hpp"
#include "connectors/avro/avro_writer.hpp"
#include "connectors/formats/encoding.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kMarkerBytes = 16;
/// Of records that take no bytes.
constexpr std::uint64_t kMostEmptyRecords = 1 << 16;
/// Tells zlib that there is no header.
constexpr int kRawDeflate = -MAX_WBITS;

[[noreturn]] void refuse_block() { throw BadRecord("a block cannot be decompressed"); }

void check_block_size(std::uint64_t size) {
  if (size > kLargestAvroBlock)
    throw BadRecord("a block has more than " + std::to_string(kLargestAvroBlock >> 20) + " MB");
}

/// `step` fills some room, and returns how much and whether that was all.
void append_in_steps(std::size_t packed_size, std::string& out,
                     const std::function<std::pair<std::size_t, bool>(std::span<char>)>& step) {
  const std::size_t start = out.size();
  for (bool is_done = false; !is_done;) {
    const std::size_t end = out.size();
    out.resize(end + std::max(end - start, 4 * packed_size + 64));
    const auto [filled, is_all] = step(std::span(out).subspan(end));
    if (!is_all && end + filled < out.size()) refuse_block();
    out.resize(end + filled);
    check_block_size(out.size() - start);
    is_done = is_all;
  }
}

void append_inflated(std::string_view packed, std::string& out) {
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(packed.data())),
                  .avail_in = static_cast<uInt>(packed.size())};
  if (inflateInit2(&stream, kRawDeflate) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  append_in_steps(packed.size(), out, [&](std::span<char> room) {
    stream.next_out = reinterpret_cast<Bytef*>(room.data());
    stream.avail_out = static_cast<uInt>(room.size());
    const bool is_all = inflate(&stream, Z_NO_FLUSH) == Z_STREAM_END;
    return std::pair(room.size() - stream.avail_out, is_all);
  });
}

void append_from_zstd(std::string_view packed, std::string& out) {
  const std::unique_ptr<ZSTD_DStream, std::size_t (*)(ZSTD_DStream*)> stream(ZSTD_createDStream(),
                                                                             ZSTD_freeDStream);
  ZSTD_inBuffer from{packed.data(), packed.size(), 0};
  append_in_steps(packed.size(), out, [&](std::span<char> room) {
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    std::size_t result = 0;
    do {
      result = ZSTD_decompressStream(stream.get(), &to, &from);
      if (ZSTD_isError(result) != 0) refuse_block();
    } while (from.pos < from.size && to.pos < to.size);
    return std::pair(to.pos, result == 0 && from.pos == from.size);
  });
}

/// It ends in the CRC-32 of what it holds.
void append_from_snappy(std::string_view packed, std::string& out) {
  std::size_t size = 0;
  const std::size_t end = packed.size() - std::min(packed.size(), sizeof(std::uint32_t));
  if (!snappy::IsValidCompressedBuffer(packed.data(), end) ||
      !snappy::GetUncompressedLength(packed.data(), end, &size))
    refuse_block();
  check_block_size(size);
  out.resize(out.size() + size);
  char* room = out.data() + out.size() - size;
  if (!snappy::RawUncompress(packed.data(), end, room) ||
      crc32_z(0, reinterpret_cast<const Bytef*>(room), size) !=
          __builtin_bswap32(load<std::uint32_t>(packed.data() + end)))
    refuse_block();
}

std::string deflated(std::string_view bytes) {
  constexpr int kUsualMemory = 8;
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data())),
                  .avail_in = static_cast<uInt>(bytes.size())};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kRawDeflate, kUsualMemory, Z_DEFAULT_STRATEGY) != Z_OK)
    throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  return packed;
}

class AvroFormatter final : public Formatter {
 public:
  AvroFormatter(duckdb::ClientContext& context, std::string schema)
      : context_(context), schema_(std::move(schema)) {
    const XXH128_hash_t hash = XXH3_128bits(schema_.data(), schema_.size());
    marker_.assign(reinterpret_cast<const char*>(&hash), kMarkerBytes);
  }

  std::string header() const override {
    std::string header(kAvroMagic);
    append_avro_number(2, header);
    for (const char* text : {"avro.schema", schema_.c_str(), "avro.codec", "deflate"})
      append_avro_bytes(text, header);
    append_avro_number(0, header);
    return header + marker_;
  }

  void append(duckdb::DataChunk& rows, std::string& out) override {
    constexpr std::size_t kUsualBlock = 1 << 20;
    const AvroRows encoded(context_, rows);
    for (std::size_t row = 0; row < rows.size();) {
      std::string block;
      const std::size_t first = row;
      while (row < rows.size() && block.size() < kUsualBlock) encoded.append(row++, block);
      append_avro_number(static_cast<std::int64_t>(row - first), out);
      append_avro_bytes(deflated(block), out);
      out += marker_;
    }
  }

 private:
  duckdb::ClientContext& context_;
  std::string schema_;
  std::string marker_;
};

}  // namespace

AvroContainer::AvroContainer(AvroReader& in) : codec_("null") {
  if (in.bytes(kAvroMagic.size()) != kAvroMagic) throw BadRecord("it does not start as an Avro file does");
  std::string schema;
  for (std::int64_t count = 0; (count = in.number()) != 0;) {
    if (count < 0) in.number();
    for (const int step = count < 0 ? 1 : -1; count != 0; count += step) {
      const std::string_view name = in.bytes();
      const std::string_view value = in.bytes();
      if (name == "avro.schema") schema = value;
      if (name == "avro.codec") codec_ = value;
    }
  }
  marker_ = in.bytes(kMarkerBytes);
  if (codec_ != "null" && codec_ != "deflate" && codec_ != "snappy" && codec_ != "zstandard")
    throw BadRecord("its codec is " + as_utf8(codec_.substr(0, 60)) +
                    "; write it with deflate, snappy, zstandard or none");
  format_ = std::make_shared<const AvroFormat>(std::span(&schema, 1));
}

void AvroContainer::read_block(AvroReader& in, Block& block, std::uint64_t& number) const {
  const auto count = static_cast<std::uint64_t>(in.number());
  const auto size = static_cast<std::uint64_t>(in.number());
  check_block_size(size);
  const std::string_view packed = in.bytes(size);
  if (in.bytes(kMarkerBytes) != marker_) throw BadRecord("a block does not end in the file's marker");
  const std::size_t start = block.bytes.size();
  if (codec_ == "null") block.bytes += packed;
  if (codec_ == "deflate") append_inflated(packed, block.bytes);
  if (codec_ == "snappy") append_from_snappy(packed, block.bytes);
  if (codec_ == "zstandard") append_from_zstd(packed, block.bytes);

  const std::string_view bytes = std::string_view(block.bytes).substr(start);
  if (count > bytes.size() + kMostEmptyRecords) throw BadRecord("a block counts far more records than bytes");
  AvroReader records(bytes);
  try {
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::size_t left = records.rest().size();
      records.skip(format_->type());
      block.records.push_back({{static_cast<std::uint32_t>(block.bytes.size() - left),
                                static_cast<std::uint32_t>(left - records.rest().size())},
                               number++});
    }
  } catch (const AvroReader::CutOff&) {
    throw BadRecord("a block has fewer records than it counts");
  }
  if (!records.rest().empty()) throw BadRecord("a block has more than the records that it counts");
}

std::unique_ptr<Formatter> avro_formatter(duckdb::ClientContext& context,
                                          const std::vector<std::string>& names, const Types& types) {
  return std::make_unique<AvroFormatter>(context, avro_schema_for("Value", names, types));
}

}  // namespace deltaic::connectors
