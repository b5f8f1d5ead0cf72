#include "store/files/lock_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <string>
#include <system_error>

#include "base/hash.hpp"
#include "deltaic/error.hpp"

namespace deltaic::store {
namespace {

constexpr std::uint64_t kWriterByte = 0;
constexpr std::uint64_t kFirstLeaseByte = 1;

constexpr off_t kNoteOffset = 128;

using CommitNote = std::array<std::uint64_t, 2>;

CommitNote note_of(std::uint64_t sequence) { return {sequence, XXH3_64bits(&sequence, sizeof sequence)}; }

struct flock byte_range(short type, std::uint64_t start, std::uint64_t length) {
  struct flock range{};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(start);
  range.l_len = static_cast<off_t>(length);
  return range;
}

std::string describe_this_process() {
  std::string description = "process " + std::to_string(getpid());
  std::string program;
  if (std::getline(std::ifstream("/proc/self/comm"), program)) description += " (" + program + ")";
  return description;
}

}  // namespace

LockFile::LockFile(std::filesystem::path file)
    : file_(std::move(file)),
      watch_(file_, "close the store and open it again before writing"),
      descriptor_(open(file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)),
      process_(getpid()) {
  // Leases need only the right to read.
  if (descriptor_ < 0 && (errno == EACCES || errno == EROFS))
    descriptor_ = open(file_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) fail("open");
  watch_.start();
}

LockFile::~LockFile() {
  // A forked child shares the lock. It must neither keep it from ending here, nor end it itself.
  if (getpid() == process_) set(F_UNLCK, kWriterByte);
  close(descriptor_);
}

bool LockFile::lock_for_writing() {
  check();
  if (set(F_WRLCK, kWriterByte)) {
    announce("");
    return true;
  }
  if (errno != EAGAIN && errno != EACCES) fail("write to");
  return false;
}

void LockFile::announce(const std::string& address) noexcept {
  // This only improves another process's error, so a full disk need not stop the writer here.
  const std::string holder =
      describe_this_process() + (address.empty() ? "" : ", which takes SQL at " + address) + "\n";
  [[maybe_unused]] const auto written =
      pwrite(descriptor_, holder.data(), std::min<std::size_t>(holder.size(), kNoteOffset), 0);
}

void LockFile::unlock_for_writing() { set(F_UNLCK, kWriterByte); }

bool LockFile::has_other_writer() const {
  struct flock range = byte_range(F_WRLCK, kWriterByte, 1);
  if (fcntl(descriptor_, F_OFD_GETLK, &range) != 0) fail("read the locks of");
  return range.l_type != F_UNLCK;
}

std::string LockFile::writer() const {
  std::array<char, 128> text{};
  const auto size = pread(descriptor_, text.data(), text.size() - 1, 0);
  const std::string holder = size > 0 ? text.data() : "another process";
  const std::string name = holder.substr(0, holder.find('\n'));
  return name == describe_this_process() ? name + ", which is this one, through a handle with its former path"
                                         : name;
}

void LockFile::note_commit(std::uint64_t sequence) noexcept {
  // If this fails, the note of an earlier commit is still true.
  [[maybe_unused]] const auto written =
      pwrite(descriptor_, note_of(sequence).data(), sizeof(CommitNote), kNoteOffset);
}

std::uint64_t LockFile::noted_commit(const std::filesystem::path& file) {
  CommitNote note{};
  std::ifstream(file, std::ios::binary)
      .seekg(kNoteOffset)
      .read(reinterpret_cast<char*>(note.data()), sizeof note);
  return note == note_of(note[0]) ? note[0] : 0;
}

void LockFile::begin_lease(std::uint64_t sequence) {
  if (!set(F_RDLCK, kFirstLeaseByte + sequence)) fail("lock");
}

void LockFile::end_lease(std::uint64_t sequence) noexcept { set(F_UNLCK, kFirstLeaseByte + sequence); }

std::uint64_t LockFile::oldest_lease(std::uint64_t newest) const {
  // The system names any one lock in a range, so the range shrinks until it holds none.
  std::uint64_t oldest = newest;
  while (oldest > 0) {
    struct flock range = byte_range(F_WRLCK, kFirstLeaseByte, oldest);
    if (fcntl(descriptor_, F_OFD_GETLK, &range) != 0) fail("read the locks of");
    if (range.l_type == F_UNLCK) break;
    oldest = std::max<std::uint64_t>(range.l_start, kFirstLeaseByte) - kFirstLeaseByte;
  }
  return oldest;
}

bool LockFile::set(short type, std::uint64_t byte) const {
  struct flock range = byte_range(type, byte, 1);
  return fcntl(descriptor_, F_OFD_SETLK, &range) == 0;
}

void LockFile::fail(const char* action) const {
  throw StoreError(std::string("cannot ") + action + " " + file_.string() + ": " +
                   std::generic_category().message(errno == EBADF ? EACCES : errno));
}

}  // namespace deltaic::store
