#include "connectors/avro/avro_container.hpp"
#include "connectors/files/file_reader.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kLeastAvroRead = 64 << 10;

/// Its mark's offset is that of the next block, and its line the number of the next record.
class AvroFileReader final : public FileReader {
 public:
  AvroFileReader(const OpenFile& file, std::vector<Block::FolderValue> folder_values, FileMark& mark,
                 bool has_events)
      : file_(file), folder_values_(std::move(folder_values)), mark_(mark), has_events_(has_events) {}

  std::optional<Block> read(std::size_t bytes, bool is_whole) override try {
    const bool is_first = !container_;
    Block block{.origin = file_.name() + " record", .folder_values = folder_values_};
    bool is_complete = container_ || read_header();
    while (is_complete && block.bytes.size() + block.records.size() < bytes &&
           mark_.offset < mark_.status.size)
      is_complete =
          take(mark_.offset, [&](AvroReader& in) { container_->read_block(in, block, mark_.line); });
    if (!is_complete && is_whole && mark_.status.size > 0) throw InputError(file_.name() + " is cut off");
    if (block.records.empty()) {
      // A header alone still tells the columns.
      if (!container_ || !is_first || mark_.has_records || has_events_) return std::nullopt;
      block.columns = container_->format()->columns();
    }
    mark_.has_records |= !block.records.empty();
    block.format = container_->format();
    block.pad();
    return block;
  } catch (const BadRecord& bad) {
    throw InputError("cannot read " + file_.name() +
                     (container_ ? " from record " + std::to_string(mark_.line) + " on: " : ": ") +
                     bad.what());
  }

  bool is_waiting() const override { return mark_.offset < mark_.status.size; }
  std::uint64_t bytes_used() const override { return mark_.offset; }

 private:
  bool read_header() {
    std::uint64_t end = 0;
    if (!take(end, [&](AvroReader& in) { container_.emplace(in); })) return false;
    mark_.framing.kind = Framing::Kind::kAvro;
    mark_.offset = std::max(mark_.offset, end);
    return true;
  }

  /// Gives `parse` as many bytes from an offset on as it needs, and moves past those. False if the file ends
  /// first.
  bool take(std::uint64_t& offset, const std::function<void(AvroReader&)>& parse) {
    if (offset < buffered_from_ || offset > buffered_from_ + buffer_.size()) {
      buffer_.clear();
      buffered_from_ = offset;
    }
    for (;;) {
      AvroReader in(std::string_view(buffer_).substr(offset - buffered_from_));
      try {
        parse(in);
        offset = buffered_from_ + buffer_.size() - in.rest().size();
        return true;
      } catch (const AvroReader::CutOff&) {
        buffer_.erase(0, offset - std::exchange(buffered_from_, offset));
        if (buffer_.size() > 2 * kLargestAvroBlock) throw BadRecord("its header does not end");
        const std::size_t had = buffer_.size();
        const std::uint64_t left = mark_.status.size - std::min(mark_.status.size, offset + had);
        file_.read_at(
            offset + had,
            std::min<std::uint64_t>(std::max(had, offset == 0 ? kLeastAvroRead : 16 * kLeastAvroRead), left),
            buffer_);
        if (buffer_.size() == had) return false;
      }
    }
  }

  const OpenFile& file_;
  std::vector<Block::FolderValue> folder_values_;
  FileMark& mark_;
  bool has_events_;
  std::optional<AvroContainer> container_;
  std::string buffer_;
  std::uint64_t buffered_from_ = 0;
};

}  // namespace

std::unique_ptr<FileReader> read_avro_file(const OpenFile& file,
                                           std::vector<Block::FolderValue> folder_values, FileMark& mark,
                                           const SourceSettings& settings) {
  return std::make_unique<AvroFileReader>(file, std::move(folder_values), mark,
                                          settings.format == InputFormat::kDebezium);
}

}  // namespace deltaic::connectors
