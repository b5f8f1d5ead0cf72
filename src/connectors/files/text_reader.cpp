#include "connectors/avro/avro_container.hpp"
#include "connectors/files/file_reader.hpp"
#include "connectors/files/folder_values.hpp"
#include "connectors/files/text_stream.hpp"
#include "connectors/formats/csv_fields.hpp"
#include "connectors/formats/csv_layout.hpp"
#include "connectors/formats/spelling.hpp"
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
  TextReader(const OpenFile& file, std::vector<Block::FolderValue> folder_values, FileMark& mark,
             const SourceSettings& settings, Surroundings& surroundings)
      : file_(file),
        folder_values_(std::move(folder_values)),
        mark_(mark),
        settings_(settings),
        surroundings_(surroundings) {}

  std::optional<Block> read(std::size_t bytes, bool is_whole) override {
    if (!text_ && !start(is_whole)) return std::nullopt;
    Block block{.origin = file_.name() + " line", .folder_values = folder_values_};
    for (bool at_end = false; block.records.empty() && !at_end; bytes *= 2) {
      rest_.reserve(rest_.size() + std::min<std::uint64_t>(bytes, mark_.status.size) + kBlockPadding);
      at_end = !read_text(*text_, rest_, bytes, mark_.line);
      if (at_end && is_whole && text_->is_cut_off()) throw InputError(file_.name() + " is cut off");
      take_records(block, at_end && (is_whole || text_->has_ended_frame()));
    }
    if (block.records.empty() && is_whole && mark_.framing.kind == Framing::Kind::kJsonArray && is_waiting())
      throw InputError(file_.name() + " is cut off: its array does not end");
    // A header alone still tells the columns.
    if (block.records.empty() && (!layout_ || mark_.has_records || !std::exchange(is_first_block_, false)))
      return std::nullopt;
    mark_.has_records |= !block.records.empty();
    block.layout = layout_;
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
  /// `line` is that on which `text` starts.
  bool read_text(TextStream& stream, std::string& text, std::size_t bytes, std::uint64_t line) const try {
    return stream.read(text, bytes, mark_.status.size);
  } catch (const WrongEncoding&) {
    throw InputError(file_.name() + " line " +
                     std::to_string(line + std::ranges::count(text, mark_.framing.line_end)) +
                     ": it is not valid " + stream.encoding() + "; set another encoding");
  }

  void check_is_text(std::string_view head) const {
    if (head.starts_with("PK\x03\x04") || head.starts_with("\xD0\xCF\x11\xE0"))
      throw InputError(file_.name() + " is a zip archive or a workbook; unpack it, or save it as CSV");
    // Further down, a NUL is part of a value.
    const std::size_t first_line = std::min<std::size_t>(head.find_first_of("\r\n"), kHeadSize) + 2;
    if (!settings_.encoding && head.substr(0, first_line).find('\0') != std::string_view::npos) {
      throw InputError(file_.name() +
                       " line 1 has a NUL, so it is not UTF-8 text, gzip, zstd, Avro or Parquet; if it is "
                       "text after all, set encoding, such as to 'utf-16le'");
    }
  }

  /// The mark counts in UTF-8 text, so it must move if the file is given its encoding after some of it was
  /// read.
  void move_mark_to(const TextStream& stream) {
    std::string noted = mark_.framing.encoding;
    if (noted.empty())
      noted =
          !stream.is_compressed() && mark_.offset == mark_.read.size ? TextStream::kUtf8 : stream.encoding();
    if (noted == stream.encoding()) return;
    TextStream before(file_, noted);
    TextStream after(file_, settings_.encoding);
    mark_.offset = translate_offset(before, after);
    mark_.framing.encoding = stream.encoding();
  }

  /// Any two encodings in which a file can be read agree on the ASCII that ends a record.
  std::uint64_t translate_offset(TextStream& before, TextStream& after) const {
    const auto is_end = [&](char c) {
      return c == '\n' || c == '\r' || (c == '}' && mark_.framing.kind != Framing::Kind::kCsv);
    };
    std::uint64_t ends = 0;
    std::string text;
    for (std::uint64_t left = mark_.offset; left > 0 && before.read(text, kHeadSize, mark_.status.size);
         text.clear()) {
      text.resize(std::min<std::uint64_t>(text.size(), left));
      left -= text.size();
      ends += std::ranges::count_if(text, is_end);
    }
    // A record that was taken without its line end reaches to the next, or to the end.
    if (mark_.ends_open) ++ends;
    std::uint64_t offset = 0;
    for (; ends > 0 && after.read(text, kHeadSize, mark_.status.size); text.clear()) {
      for (std::size_t i = 0; i < text.size() && ends > 0; ++i, ++offset) ends -= is_end(text[i]) ? 1 : 0;
    }
    return offset - (mark_.ends_open && ends == 0 ? 1 : 0);
  }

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
      at_end = !read_text(stream, head, kHeadSize, 1);
      has_a_line = has_a_line || head.find_first_of("\r\n}", searched) != std::string::npos;
    }
    if (at_end && is_whole && stream.is_cut_off()) throw InputError(file_.name() + " is cut off");
    check_is_text(head);
    const std::size_t first = head.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0;
    const std::string_view text = std::string_view(head).substr(first);
    is_waiting_to_start_ = !trimmed(text).empty();

    const bool is_all = !at_end || is_whole || stream.has_ended_frame();
    if (mark_.framing.kind != Framing::Kind::kUnknown) move_mark_to(stream);
    const bool is_json = mark_.framing.kind != Framing::Kind::kUnknown
                             ? mark_.framing.kind != Framing::Kind::kCsv
                         : settings_.format ? settings_.format != InputFormat::kCsv
                                            : looks_like_json(file_.name(), text);
    if (!(is_json ? start_json(text, is_all) : start_csv(text, first, is_all))) return false;
    mark_.framing.encoding = stream.encoding();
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
    char escape = settings_.escape.value_or(mark_.framing.escape);
    const auto find = [&](const Warn& warn) {
      return find_layout(file_.name(), whole_lines, settings_, escape != 0 ? escape : '"', choice, warn);
    };
    const Warn quiet = [](const std::string&) {};
    const std::size_t end = head.find_first_of("\r\n");
    const bool has_bare_returns = end < head.size() - 1 && head[end] == '\r' &&
                                  head.find_first_not_of('\r', end) != head.find('\n', end);
    const char line_end = has_bare_returns ? '\r' : '\n';
    const bool may_escape = is_new && escape == 0 && whole_lines.find('\\') != std::string_view::npos;
    if (const auto rough = may_escape ? find(quiet) : std::nullopt)
      escape = find_escape(whole_lines, rough->delimiter, line_end, rough->named_width);
    auto layout = find(is_new ? surroundings_.warn : quiet);
    // Until a row follows, a title cannot be told from a header.
    if (!layout || (is_new && !layout->has_rows && !is_all)) return false;
    if (is_new) {
      mark_.framing = {Framing::Kind::kCsv, layout->delimiter, line_end};
      mark_.skipped_records = layout->skipped_records;
    }
    mark_.framing.escape = escape;
    std::size_t body = 0;
    for (std::size_t i = 0; i < layout->skipped_records + (layout->has_header ? 1 : 0); ++i) {
      const std::string_view rest = head.substr(body);
      const std::string_view record =
          rest.substr(0, end_of_csv_record(rest, layout->delimiter, layout->escape, mark_.framing.line_end));
      if (layout->has_header && layout->columns.size() > 1)
        header_ = record.substr(0, record.find_last_not_of('\r') + 1);
      body += std::min(record.size() + 1, rest.size());
    }
    if (is_new) {
      mark_.offset = head_offset + body;
      mark_.ends_open = body > 0 && head[body - 1] != line_end;
      mark_.line = 1 + std::ranges::count(head.substr(0, body), mark_.framing.line_end);
    }
    layout_ = std::make_shared<const CsvLayout>(std::move(*layout));
    return true;
  }

  void take_records(Block& block, bool is_last) {
    const bool was_open = mark_.ends_open;
    if (was_open && !rest_.empty() && rest_[0] != '\r' && rest_[0] != '\n') {
      throw InputError(file_.name() + " line " + std::to_string(mark_.line) +
                       " has grown since it was read as a whole record; read the file again from the start");
    }
    if (layout_ && mark_.framing.escape == 0) learn_escape(is_last);
    const std::size_t used = find_records(rest_, mark_.framing, layout_ ? layout_->named_width : 0, is_last,
                                          mark_.line, block.records);
    // The end of a line that was taken without it is no empty line.
    if (was_open && !block.records.empty() && block.records[0].text.start == 0)
      block.records.erase(block.records.begin());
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
  }

  /// The first quote after a backslash may come anywhere in a file.
  void learn_escape(bool is_last) {
    Framing& framing = mark_.framing;
    const std::string_view lines =
        std::string_view(rest_).substr(0, is_last ? rest_.size() : rest_.rfind(framing.line_end) + 1);
    framing.escape = find_escape(lines, framing.delimiter, framing.line_end, layout_->named_width);
    if (framing.escape == 0) return;
    CsvLayout layout = *layout_;
    layout.escape = framing.escape;
    layout_ = std::make_shared<const CsvLayout>(std::move(layout));
  }

  const OpenFile& file_;
  std::vector<Block::FolderValue> folder_values_;
  FileMark& mark_;
  const SourceSettings& settings_;
  Surroundings& surroundings_;
  std::optional<TextStream> text_;
  /// The text after the mark that has been read.
  std::string rest_;
  std::shared_ptr<const CsvLayout> layout_;
  std::string header_;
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
  auto values = folder_values(settings.uri, settings.reads_objects() ? mark.path : path);
  const bool may_be_avro = !settings.format || settings.format == InputFormat::kDebezium;
  if (settings.format == InputFormat::kAvro ||
      (may_be_avro && (start.starts_with(kAvroMagic) || extension_of(file.name()) == ".avro")))
    return read_avro_file(file, std::move(values), mark, settings);
  if (is_parquet) return read_parquet_file(file, path, std::move(values), mark, surroundings);
  return std::make_unique<TextReader>(file, std::move(values), mark, settings, surroundings);
}

}  // namespace deltaic::connectors
