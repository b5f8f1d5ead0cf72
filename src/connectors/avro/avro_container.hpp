// Avro's object container files: a header, and then blocks of records, each of which ends in the header's
// marker. What reads them throws `BadRecord`, and `AvroReader::CutOff` where more bytes are needed.
#pragma once

#include "connectors/avro/avro_format.hpp"
#include "connectors/avro/avro_reader.hpp"
#include "connectors/contract/block.hpp"
#include "connectors/formats/formatter.hpp"

namespace deltaic::connectors {

inline constexpr std::string_view kAvroMagic = "Obj\x01";
/// The most bytes in a header, and in a block before and after compression.
inline constexpr std::size_t kLargestAvroBlock = std::size_t{256} << 20;

class AvroContainer {
 public:
  /// Takes the header.
  explicit AvroContainer(AvroReader& in);

  const std::shared_ptr<const AvroFormat>& format() const { return format_; }
  /// Takes one of its blocks, and adds the records. `number` is that of the first, and afterwards of the
  /// next.
  void read_block(AvroReader& in, Block& block, std::uint64_t& number) const;

 private:
  std::shared_ptr<const AvroFormat> format_;
  std::string codec_;
  std::string marker_;
};

/// Writes a block for each batch. The same columns give the same header.
std::unique_ptr<Formatter> avro_formatter(duckdb::ClientContext& context,
                                          const std::vector<std::string>& names, const Types& types);

}  // namespace deltaic::connectors
