#include "connectors/input_file.hpp"

#include <iconv.h>

#include <fstream>
#include <iostream>

#include <duckdb/common/file_system.hpp>

namespace deltaic::connectors {
namespace {

namespace fs = std::filesystem;
using duckdb::StringUtil;

constexpr std::size_t kBlockBytes = std::size_t{1} << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::optional<FileFormat> format_named(const std::string& name) {
  if (name == "ndjson" || name == "jsonl" || name == "json") return FileFormat::kJson;
  if (name == "csv" || name == "tsv") return FileFormat::kCsv;
  if (name == "parquet") return FileFormat::kParquet;
  return {};
}

std::string local_path(const std::string& uri) {
  constexpr std::string_view kScheme = "file://";
  if (uri.starts_with(kScheme)) return uri.substr(kScheme.size());
  if (uri.find("://") != std::string::npos) {
    throw InputError("cannot read " + uri + ": give a file, a glob, a folder, or - for standard input");
  }
  return uri;
}

/// Hidden files and markers such as `_SUCCESS` are not data.
std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    const auto name = entry->path().filename().string();
    if (name.starts_with('.') || name == "_SUCCESS") {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      files.push_back(entry->path());
    }
  }
  return files;
}

std::vector<fs::path> find_files(duckdb::FileSystem& system, const std::string& path) {
  std::vector<fs::path> files;
  if (fs::is_directory(path)) {
    files = files_under(path);
  } else if (path == "-" || fs::exists(path)) {
    files.emplace_back(path);
  } else if (duckdb::FileSystem::HasGlob(path)) {
    for (const auto& match : system.Glob(path)) files.emplace_back(match.path);
  }
  if (files.empty()) throw InputError("no file is at " + path);
  std::ranges::sort(files);
  return files;
}

class Copy {
 public:
  explicit Copy(const fs::path& scratch)
      : path_(scratch / ("input" + std::to_string(std::distance(fs::directory_iterator(scratch), {})))),
        out_(path_, std::ios::binary) {}

  void append(std::string_view bytes) { out_ << bytes; }

  fs::path finish() {
    if (!out_.flush()) throw InputError("cannot write a copy of the input to " + path_.string());
    return path_;
  }

 private:
  fs::path path_;
  std::ofstream out_;
};

/// A pipe can be read only once, and finding the types takes a pass of its own.
fs::path spool(std::istream& in, const fs::path& scratch) {
  Copy copy(scratch);
  std::string block(kBlockBytes, '\0');
  while (in.read(block.data(), std::ssize(block)).gcount() > 0)
    copy.append({block.data(), std::size_t(in.gcount())});
  return copy.finish();
}

std::string compression_of(const InputFile& file) {
  std::string magic(4, '\0');
  std::ifstream in(file.path, std::ios::binary);
  if (!in) throw InputError("cannot read " + file.name + ": " + std::strerror(errno));
  in.read(magic.data(), std::ssize(magic));
  if (magic.starts_with("\x1F\x8B")) return "gzip";
  return magic == "\x28\xB5\x2F\xFD" ? "zstd" : "uncompressed";
}

class BlockReader {
 public:
  BlockReader(duckdb::FileSystem& system, const InputFile& file)
      : handle_(system.OpenFile(file.path.string(), duckdb::FileFlags::FILE_FLAGS_READ |
                                                        duckdb::FileCompressionType(file.compression))) {}

  /// Adds the next block to `bytes`; false at the end.
  bool read(std::string& bytes) {
    const auto kept = bytes.size();
    bytes.resize(kept + kBlockBytes);
    bytes.resize(kept + handle_->Read(bytes.data() + kept, kBlockBytes));
    return bytes.size() > kept;
  }

 private:
  duckdb::unique_ptr<duckdb::FileHandle> handle_;
};

std::string read_head(duckdb::FileSystem& system, const InputFile& file) {
  std::string head;
  BlockReader(system, file).read(head);
  if (head.size() == kBlockBytes) {
    // Where there is no line end, any ASCII byte at least ends a character.
    const auto end = head.find_last_of("\r\n");
    head.resize((end != std::string::npos ? end : head.find_last_of(",\"")) + 1);
  }
  return head;
}

/// None for plain UTF-8.
std::optional<std::string> guess_encoding(const InputFile& file, const Warn& warn) {
  const auto& head = file.head;
  if (head.starts_with(kByteOrderMark)) return "UTF-8";
  if (head.starts_with("\xFF\xFE") || (head.size() > 1 && head[1] == '\0')) return "UTF-16LE";
  if (head.starts_with("\xFE\xFF") || head.starts_with('\0')) return "UTF-16BE";
  if (duckdb::Value::StringIsValid(head)) return {};
  warn(file.name + " is not UTF-8, so it is read as Windows-1252; if it is neither, set encoding");
  return "WINDOWS-1252";
}

/// Copies the file's text as UTF-8, without a byte-order mark.
fs::path transcode(duckdb::FileSystem& system, const InputFile& file, const std::string& encoding,
                   const fs::path& scratch) {
  auto* opened = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(opened) == -1) throw InputError("unknown encoding " + encoding);
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  BlockReader reader(system, file);
  Copy copy(scratch);
  std::string bytes;
  std::string text(4 * kBlockBytes, '\0');
  bool valid = true;
  for (bool first = true; valid && reader.read(bytes); first = false) {
    char* in = bytes.data();
    char* out = text.data();
    auto in_left = bytes.size();
    auto out_left = text.size();
    valid = iconv(converter.get(), &in, &in_left, &out, &out_left) != SIZE_MAX || errno == EINVAL;
    std::string_view converted(text.data(), out);
    if (first && converted.starts_with(kByteOrderMark)) converted.remove_prefix(kByteOrderMark.size());
    copy.append(converted);
    bytes.erase(0, bytes.size() - in_left);
  }
  if (!bytes.empty()) throw InputError(file.name + " is not valid " + encoding + "; set encoding");
  return copy.finish();
}

/// DuckDB's CSV reader refuses mixed line ends, and takes a line of spaces for a row.
bool has_uneven_lines(const std::string& head) {
  const auto evened = StringUtil::Replace(head, "\r\n", "");
  return (evened.size() < head.size() && evened.find('\n') != std::string::npos) ||
         head.find("\n ") != std::string::npos;
}

/// Copies a CSV file with a line feed after each record, and nothing on its blank lines.
fs::path even_out_lines(duckdb::FileSystem& system, const InputFile& file, const fs::path& scratch) {
  BlockReader reader(system, file);
  Copy copy(scratch);
  std::string record;
  const auto end_record = [&] {
    if (record.ends_with('\r')) record.pop_back();
    if (record.find_first_not_of(' ') == std::string::npos) record.clear();
    copy.append(record += '\n');
    record.clear();
  };
  bool quoted = false;
  for (std::string bytes; reader.read(bytes); bytes.clear()) {
    for (const char c : bytes) {
      quoted = quoted != (c == '"');
      if (c == '\n' && !quoted) {
        end_record();
      } else {
        record += c;
      }
    }
  }
  end_record();
  return copy.finish();
}

FileFormat guess_format(const InputFile& file) {
  fs::path name = StringUtil::Lower(file.name);
  if (name.extension() == ".gz" || name.extension() == ".zst") name = name.stem();
  if (name.has_extension()) {
    if (const auto named = format_named(name.extension().string().substr(1))) return *named;
  }
  const auto first = file.head.find_first_not_of(" \t\r\n");
  const bool json = first != std::string::npos && (file.head[first] == '{' || file.head[first] == '[');
  // JSON under a stray first line must be refused as JSON, not read as CSV.
  const auto second_line = std::string_view(file.head).substr(file.head.find('\n') + 1);
  return json || second_line.starts_with("{\"") ? FileFormat::kJson : FileFormat::kCsv;
}

InputFile open_file(duckdb::FileSystem& system, const fs::path& path, const FileOptions& options,
                    const fs::path& scratch, const Warn& warn) {
  InputFile file{.name = path == "-" ? "standard input" : path.string(), .path = path};
  if (path == "-") {
    file.path = spool(std::cin, scratch);
  } else if (!fs::is_regular_file(path)) {
    std::ifstream pipe(path, std::ios::binary);
    file.path = spool(pipe, scratch);
  }
  file.compression = compression_of(file);
  file.head = read_head(system, file);
  if (options.format == FileFormat::kParquet ||
      (file.head.starts_with("PAR1") && !duckdb::Value::StringIsValid(file.head))) {
    file.format = FileFormat::kParquet;
    return file;
  }
  if (file.head.starts_with("PK\x03\x04")) {
    throw InputError(file.name + " is a zip archive or a workbook; unpack it, or save it as CSV");
  }
  const auto use_copy = [&](fs::path copy) {
    file.path = std::move(copy);
    file.compression = "uncompressed";
    file.head = read_head(system, file);
  };
  if (const auto encoding = options.encoding ? options.encoding : guess_encoding(file, warn)) {
    use_copy(transcode(system, file, *encoding, scratch));
  }
  file.format = options.format.value_or(guess_format(file));
  if (file.format == FileFormat::kCsv && has_uneven_lines(file.head))
    use_copy(even_out_lines(system, file, scratch));
  return file;
}

}  // namespace

FileOptions FileOptions::of(const Source& source) {
  FileOptions options;
  for (const auto& [name, value] : source.options) {
    if (name == "format" && format_named(value)) {
      options.format = format_named(value);
      if (value == "tsv" && !options.delimiter) options.delimiter = '\t';
    } else if (name == "encoding") {
      options.encoding = value;
    } else if (name == "delimiter" && (value.size() == 1 || value == "\\t")) {
      options.delimiter = value.size() == 1 ? value[0] : '\t';
    } else if (name == "decimal_separator" && (value == "." || value == ",")) {
      options.decimal_separator = value[0];
    } else {
      throw InputError(
          source.uri + ": cannot set " + name + " to '" + value +
          "'. The options are format (ndjson, json, csv, tsv or parquet), encoding, delimiter (one "
          "character) and decimal_separator (. or ,)");
    }
  }
  return options;
}

std::string stream_name(const std::string& uri) {
  if (uri == "-") return "stdin";
  auto path = fs::absolute(local_path(uri)).lexically_normal();
  while (!path.has_filename() ||
         (!fs::exists(path) && duckdb::FileSystem::HasGlob(path.filename().string()))) {
    if (path == path.root_path()) return "root";
    path = path.parent_path();
  }
  const auto name = path.filename().string();
  return name.substr(0, name.find('.', 1));
}

std::vector<InputFile> open_input(duckdb::ClientContext& context, const std::string& uri,
                                  const FileOptions& options, const fs::path& scratch, const Warn& warn) {
  auto& system = duckdb::FileSystem::GetFileSystem(context);
  std::vector<InputFile> files;
  for (const auto& path : find_files(system, local_path(uri))) {
    auto file = open_file(system, path, options, scratch, warn);
    if (fs::file_size(file.path) == 0) continue;
    if (!files.empty() && file.format != files.front().format) {
      throw InputError(files.front().name + " and " + file.name +
                       " are in different formats; name one kind with a glob");
    }
    if (file.format != FileFormat::kCsv) file.head = {};
    files.push_back(std::move(file));
  }
  if (files.empty())
    throw InputError((uri == "-" ? "standard input" : uri) + " is empty, so its columns are unknown");
  return files;
}

}  // namespace deltaic::connectors
