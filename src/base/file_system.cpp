#include "base/file_system.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/mapping_guard.hpp"
#include "deltaic/error.hpp"

namespace deltaic {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* action, const fs::path& path,
                       std::error_code code = {errno, std::generic_category()}) {
  throw StoreError(std::string("cannot ") + action + " " + path.string() + ": " + code.message());
}

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {
    if (number_ < 0) fail("open", path);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { ::close(number_); }

  int number() const { return number_; }

  void write(std::string_view bytes, const fs::path& path) const {
    while (!bytes.empty()) {
      const ssize_t written = ::write(number_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) fail("write", path);
      if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
    }
  }

 private:
  int number_;
};

class LocalWritableFile final : public WritableFile {
 public:
  explicit LocalWritableFile(const fs::path& path) : path_(path), file_(path, O_WRONLY | O_CREAT | O_TRUNC) {}
  LocalWritableFile(const LocalWritableFile&) = delete;
  LocalWritableFile& operator=(const LocalWritableFile&) = delete;
  ~LocalWritableFile() override { start_flushing(); }

  void append(std::string_view bytes) override {
    size_ += static_cast<off_t>(bytes.size());
    file_.write(bytes, path_);
    if (size_ - flushed_ >= kFlushedBytes) start_flushing();
  }

 private:
  static constexpr off_t kFlushedBytes = off_t{4} << 20;

  /// Lets the disk work while the rest is computed, so that the sync has little left to wait for. Only that
  /// sync reports failures.
  void start_flushing() {
#ifdef SYNC_FILE_RANGE_WRITE
    ::sync_file_range(file_.number(), flushed_, size_ - flushed_, SYNC_FILE_RANGE_WRITE);
#endif
    flushed_ = size_;
  }

  fs::path path_;
  Descriptor file_;
  off_t size_ = 0;
  off_t flushed_ = 0;
};

class LocalMappedFile final : public MappedFile {
 public:
  explicit LocalMappedFile(fs::path path) : path_(std::move(path)) { map(); }
  LocalMappedFile(const LocalMappedFile&) = delete;
  LocalMappedFile& operator=(const LocalMappedFile&) = delete;
  ~LocalMappedFile() override {
    guard_.reset();
    if (size_ > 0) ::munmap(data_, size_);
  }

  std::string_view bytes() const override { return {static_cast<const char*>(data_), size_}; }

  void check_reads() const override {
    struct stat status{};
    const bool is_altered = ::stat(path_.c_str(), &status) == 0 && status.st_ino == inode_ &&
                            (std::cmp_not_equal(status.st_size, size_) || written_at(status) != written_);
    if (is_altered || has_failed_)
      throw StoreError(path_.string() +
                       " is damaged: it was cut or altered, or could not be read, while it was in use");
  }

  bool was_altered() override {
    MappingGuard::take_signal();
    struct stat status{};
    if (::stat(path_.c_str(), &status) != 0) {
      if (has_lost_its_end()) throw StoreError(path_.string() + " is damaged: it was cut and removed");
    } else if (stamp_of(status) == stamp_ && !has_failed_) {
      return false;
    } else {
      map();
    }
    return true;
  }

 private:
  using Stamp = std::tuple<ino_t, off_t, time_t, long>;

  static Stamp stamp_of(const struct stat& status) {
    return {status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }

  static std::int64_t written_at(const struct stat& status) {
    return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
  }

  /// Maps the file that now has the name, at the same address as before.
  void map() {
    const Descriptor file(path_, O_RDONLY);
    struct stat status{};
    if (::fstat(file.number(), &status) != 0) fail("read", path_);
    if (!stamp_) size_ = static_cast<std::size_t>(status.st_size);
    if (std::cmp_not_equal(status.st_size, size_))
      throw StoreError(path_.string() + " is damaged: its size changed while it was in use");
    stamp_ = stamp_of(status);
    inode_ = status.st_ino;
    written_ = written_at(status);
    if (size_ == 0) return;
    const int flags = data_ == nullptr ? MAP_SHARED : MAP_SHARED | MAP_FIXED;
    void* data = ::mmap(data_, size_, PROT_READ, flags, file.number(), 0);
    if (data == MAP_FAILED) fail("map", path_);
    if (data_ == nullptr) data_ = data;
    if (!guard_) guard_.emplace(data_, size_, has_failed_);
    has_failed_ = false;
  }

  bool has_lost_its_end() const {
    if (size_ == 0) return false;
    [[maybe_unused]] const volatile char last = bytes().back();
    return has_failed_;
  }

  fs::path path_;
  std::optional<Stamp> stamp_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
  /// For `check_reads`, which other threads call.
  std::atomic<ino_t> inode_{0};
  std::atomic<std::int64_t> written_{0};
  std::atomic<bool> has_failed_{false};
  std::optional<MappingGuard> guard_;
};

class LocalFileSystem final : public FileSystem {
 public:
  std::unique_ptr<WritableFile> create(const fs::path& file) override {
    return std::make_unique<LocalWritableFile>(file);
  }

  std::unique_ptr<MappedFile> map(const fs::path& file) override {
    return std::make_unique<LocalMappedFile>(file);
  }

  void remove(const fs::path& file) override {
    if (::unlink(file.c_str()) != 0 && errno != ENOENT) fail("remove", file);
  }

  void rename(const fs::path& from, const fs::path& to) override {
    if (::rename(from.c_str(), to.c_str()) != 0) fail("rename", from);
  }

  void create_folder(const fs::path& folder) override {
    std::error_code code;
    fs::create_directories(folder, code);
    if (code) fail("create", folder, code);
  }

  void make_private(const fs::path& folder) override {
    if (::chmod(folder.c_str(), S_IRWXU) != 0 && errno != EPERM && errno != ENOTSUP) fail("protect", folder);
  }

  void sync_file(const fs::path& file) override {
    if (::fsync(Descriptor(file, O_RDONLY).number()) != 0) fail("sync", file);
  }

  void sync_folder(const fs::path& folder) override { sync_file(folder); }

  void sync_path(const fs::path& folder) override {
    std::error_code code;
    fs::path above = fs::canonical(folder, code);
    if (code) fail("open", folder, code);
    const auto device_of = [](const fs::path& path) {
      struct stat status{};
      return ::stat(path.c_str(), &status) == 0 ? status.st_dev : 0;
    };
    // No name can have been made for this folder on another device, or where this user cannot write.
    for (const auto device = device_of(above); above.has_relative_path();) {
      above = above.parent_path();
      if (device_of(above) != device || ::access(above.c_str(), R_OK | W_OK) != 0) return;
      sync_folder(above);
    }
  }

  void write_again(const fs::path& path) override {
    const Descriptor file(path, O_RDWR);
    std::string buffer(std::size_t{1} << 20, '\0');
    for (off_t offset = 0;;) {
      const ssize_t size = ::pread(file.number(), buffer.data(), buffer.size(), offset);
      if (size < 0) fail("read", path);
      if (size == 0) return;
      file.write({buffer.data(), static_cast<std::size_t>(size)}, path);
      offset += size;
    }
  }

  std::vector<std::string> list(const fs::path& folder) override {
    std::vector<std::string> names;
    std::error_code code;
    for (fs::directory_iterator it(folder, code); !code && it != fs::directory_iterator();
         it.increment(code)) {
      names.push_back(it->path().filename());
    }
    if (code) fail("list", folder, code);
    return names;
  }
};

}  // namespace

FileSystem& FileSystem::local() {
  static LocalFileSystem instance;
  return instance;
}

}  // namespace deltaic
