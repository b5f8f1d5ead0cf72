#include "connectors/files/file_reader.hpp"
#include "connectors/files/text_stream.hpp"
#include "connectors/formats/csv_fields.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kHeadSize = 256 << 10;

/// In lower case, and without that of the compression.
std::string extension_of(const std::string& file) {
  std::filesystem::path name = duckdb::StringUtil::Lower(file);
  if (name.extension() == ".gz" || name.extension() == ".zst") name = name.stem();
  return name.extension();
}

bool looks_like_json(const std::string& file, std::string_view head) {
  const std::string extension = extension_of(file);
  if (extension == ".csv" || extension == ".tsv") return false;
  // JSON under a stray first line must be refused as JSON, not read as CSV.
  return extension == ".json" || extension == ".ndjson" || extension == ".jsonl" ||
         trimmed(head).starts_with('{') || trimmed(head).starts_with('[') ||
         head.substr(head.find('\n') + 1).starts_with("{\"");
}

class TextReader final : public FileReader {
 public:
  TextReader(const OpenFile& file, FileMark& mark, const SourceSettings& settings, Surroundings& surroundings)
      : file_(file), mark_(mark), settings_(settings), surroundings_(surroundings) {}

  std::optional<Block> read(std::size_t bytes, bool is_whole) override {
    if (!text_ && !start(is_whole)) return std::nullopt;
    Block block{.origin = file_.name() + " line", .layout = layout_};
    for (bool at_end = false; block.records.empty() && !at_end; bytes *= 2) {
      rest_.reserve(rest_.size() + std::min<std::uint64_t>(bytes, mark_.status.size) + kBlockPadding);
      at_end = !text_->read(rest_, bytes, mark_.status.size);
      if (at_end && is_whole && text_->is_cut_off()) throw InputError(file_.name() + " is cut off");
      take_records(block, at_end && (is_whole || text_->has_ended_frame()));
    }
    if (block.records.empty() && is_whole && mark_.framing.kind == Framing::Kind::kJsonArray && is_waiting())
      throw InputError(file_.name() + " is cut off: its array does not end");
    // A header alone still tells the columns.
    if (block.records.empty() && (!layout_ || mark_.has_records || !std::exchange(is_first_block_, false)))
      return std::nullopt;
    mark_.has_records |= !block.records.empty();
    block.pad();
    return block;
  }

  bool is_waiting() const override {
    if (!text_) return is_waiting_to_start_;
    if (mark_.framing.kind == Framing::Kind::kJsonArray) return !trimmed(rest_).ends_with(']');
    return text_->is_cut_off() || !trimmed(rest_).empty();
  }

  std::uint64_t bytes_used() const override {
    if (!text_) return mark_.read.size;
    return text_->is_plain() ? mark_.offset : text_->position();
  }

 private:
  /// Finds the format from the head of the file, if there is enough of it, and moves to the mark.
  bool start(bool is_whole) {
    is_waiting_to_start_ = mark_.status.size > 0;
    if (mark_.status.size < TextStream::kTellingBytes && !is_whole) return false;
    TextStream stream(file_, settings_.encoding);
    std::string head;
    bool at_end = false;
    bool has_a_line = false;
    while (!at_end && head.size() < (has_a_line ? kHeadSize : kLongestRecord)) {
      const std::size_t searched = head.size();
      at_end = !stream.read(head, kHeadSize, mark_.status.size);
      has_a_line = has_a_line || head.find_first_of("\r\n}", searched) != std::string::npos;
    }
    if (at_end && is_whole && stream.is_cut_off()) throw InputError(file_.name() + " is cut off");
    if (head.starts_with("PK\x03\x04") || head.starts_with("\xD0\xCF\x11\xE0"))
      throw InputError(file_.name() + " is a zip archive or a workbook; unpack it, or save it as CSV");
    if (head.substr(0, 1024).find('\0') != std::string::npos)
      throw InputError(file_.name() +
                       " is not text, gzip, zstd or Parquet; if it is text after all, set encoding");
    const std::size_t first = head.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
    may_be_latin_ = !settings_.encoding && !stream.is_transcoded() && !proves_utf8(head);
    const std::string_view text = std::string_view(head).substr(first);
    is_waiting_to_start_ = !trimmed(text).empty();

    const bool is_all = !at_end || is_whole || stream.has_ended_frame();
    const bool is_json = mark_.framing.kind != Framing::Kind::kUnknown
                             ? mark_.framing.kind != Framing::Kind::kCsv
                         : settings_.format ? settings_.format != InputFormat::kCsv
                                            : looks_like_json(file_.name(), text);
    if (!(is_json ? start_json(text, is_all) : start_csv(text, first, is_all))) return false;
    text_.emplace(file_, settings_.encoding);
    if (!text_->skip(mark_.offset, mark_.status.size))
      throw InputError(file_.name() + " is shorter than what was read of it");
    return true;
  }

  bool start_json(std::string_view head, bool is_all) {
    Framing::Kind& kind = mark_.framing.kind;
    if (kind != Framing::Kind::kUnknown) return true;
    kind = json_framing(head);
    if (kind == Framing::Kind::kUnknown && is_all && is_waiting_to_start_) kind = Framing::Kind::kJsonLines;
    if (head.find('\n') == std::string_view::npos && trimmed(head).find('\r') != std::string_view::npos &&
        kind == Framing::Kind::kJsonLines)
      mark_.framing.line_end = '\r';
    return kind != Framing::Kind::kUnknown;
  }

  bool start_csv(std::string_view head, std::size_t head_offset, bool is_all) {
    const bool is_new = mark_.framing.kind == Framing::Kind::kUnknown;
    if (!is_all) head = head.substr(0, head.find_last_of("\r\n") + 1);
    const auto choice =
        is_new ? std::nullopt : std::optional(CsvChoice{mark_.framing.delimiter, mark_.skipped_records});
    const std::string_view whole_lines =
        head.size() < kHeadSize ? head : head.substr(0, head.find_last_of("\r\n"));
    auto layout = find_layout(
        file_.name(), readable(whole_lines), settings_, choice,
        is_new ? surroundings_.warn : [](const std::string&) {});
    // Until a row follows, a title cannot be told from a header.
    if (!layout || (is_new && !layout->has_rows && !is_all)) return false;
    if (is_new) {
      const std::size_t end = head.find_first_of("\r\n");
      const bool has_bare_returns = end < head.size() - 1 && head[end] == '\r' &&
                                    head.find_first_not_of('\r', end) != head.find('\n', end);
      mark_.framing = {Framing::Kind::kCsv, layout->delimiter, has_bare_returns ? '\r' : '\n'};
      mark_.skipped_records = layout->skipped_records;
    }
    std::size_t body = 0;
    for (std::size_t i = 0; i < layout->skipped_records + (layout->has_header ? 1 : 0); ++i) {
      const std::string_view rest = head.substr(body);
      const std::string_view record =
          rest.substr(0, end_of_csv_record(rest, layout->delimiter, mark_.framing.line_end));
      if (layout->has_header && layout->columns.size() > 1)
        header_ = record.substr(0, record.find_last_not_of('\r') + 1);
      body += std::min(record.size() + 1, rest.size());
    }
    if (is_new) {
      mark_.offset = head_offset + body;
      mark_.line = 1 + std::ranges::count(head.substr(0, body), mark_.framing.line_end);
    }
    layout_ = std::make_shared<const CsvLayout>(std::move(*layout));
    return true;
  }

  void take_records(Block& block, bool is_last) {
    if (!rest_.empty() && std::exchange(mark_.ends_open, false) && rest_[0] != '\r' && rest_[0] != '\n') {
      throw InputError(file_.name() + " line " + std::to_string(mark_.line) +
                       " has grown since it was read as a whole record; read the file again from the start");
    }
    const std::size_t used = find_records(rest_, mark_.framing, is_last, mark_.line, block.records);
    const auto refuse_long = [&](std::uint64_t line) {
      throw InputError(file_.name() + " line " + std::to_string(line) + " starts a record of more than " +
                       std::to_string(kLongestRecord >> 20) +
                       " MB; perhaps a quote or a brace is not closed");
    };
    if (rest_.size() - used > kLongestRecord) refuse_long(mark_.line);
    if (used == 0) return;
    mark_.offset += used;
    mark_.ends_open = layout_ && rest_[used - 1] != mark_.framing.line_end;
    block.bytes = std::exchange(rest_, rest_.substr(used));
    block.bytes.resize(used);
    if (!block.records.empty() && block.records[0].text.size > kLongestRecord)
      refuse_long(block.records[0].place);
    // Files that were joined end to end have a header each.
    if (!header_.empty())
      std::erase_if(block.records,
                    [&](const Block::Record& record) { return block.text(record.text) == header_; });
    if (!may_be_latin_ || is_utf8(block.bytes)) return;
    for (Block::Record& record : block.records) {
      if (!is_utf8(block.text(record.text))) record.text = block.keep(readable(block.text(record.text)));
    }
  }

  /// UTF-8 if it can be made so. Decoding refuses what is not.
  std::string readable(std::string_view bytes) {
    std::string given(bytes);
    if (!may_be_latin_ || is_utf8(bytes)) return given;
    if (!latin_) {
      latin_.emplace("WINDOWS-1252");
      surroundings_.warn(file_.name() +
                         " is not UTF-8, so it is read as Windows-1252; if it is neither, set encoding");
    }
    std::string text;
    return latin_->convert(given, text) ? text : std::string(bytes);
  }

  const OpenFile& file_;
  FileMark& mark_;
  const SourceSettings& settings_;
  Surroundings& surroundings_;
  std::optional<TextStream> text_;
  /// The text after the mark that has been read.
  std::string rest_;
  std::shared_ptr<const CsvLayout> layout_;
  std::string header_;
  bool may_be_latin_ = false;
  std::optional<Transcoder> latin_;
  bool is_waiting_to_start_ = false;
  bool is_first_block_ = true;
};

}  // namespace

std::unique_ptr<FileReader> read_file(const OpenFile& file, const std::string& path, FileMark& mark,
                                      const SourceSettings& settings, Surroundings& surroundings) {
  const std::string start = file.read_at(0, 5);
  const bool has_magic = start.starts_with("PAR1") &&
                         (start.size() == 4 || std::isprint(static_cast<unsigned char>(start[4])) == 0);
  const bool is_parquet = settings.format ? settings.format == InputFormat::kParquet
                                          : has_magic || extension_of(file.name()) == ".parquet";
  if (is_parquet) return read_parquet_file(file, path, mark, surroundings);
  return std::make_unique<TextReader>(file, mark, settings, surroundings);
}

}  // namespace deltaic::connectors
