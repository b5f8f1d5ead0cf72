#include "simulated_disk.hpp"

#include <atomic>
#include <fstream>
#include <set>

namespace deltaic::torture {
namespace {

namespace fs = std::filesystem;
using CallKind = SimulatedDisk::Call::Kind;

constexpr std::size_t kSectorBytes = 512;

std::atomic<SimulatedDisk*> watching_disk = nullptr;

std::string parent_of(const std::string& path) { return fs::path(path).parent_path(); }

bool changes_a_name(CallKind kind) { return kind <= CallKind::kRename; }

void apply_write(std::string& file, const SimulatedDisk::Call& write,
                 const std::function<bool()>& keeps_sector) {
  const std::size_t end = write.offset + write.bytes.size();
  if (file.size() < end) file.resize(end);
  for (std::size_t at = write.offset; at < end;) {
    const std::size_t size = std::min(end, (at / kSectorBytes + 1) * kSectorBytes) - at;
    if (keeps_sector()) write.bytes.copy(&file[at], size, at - write.offset);
    at += size;
  }
}

}  // namespace

Tree read_tree(const fs::path& root) {
  Tree tree;
  for (const auto& entry : fs::recursive_directory_iterator(root)) {
    auto& bytes = tree[entry.path().lexically_relative(root)];
    if (entry.is_directory()) continue;
    bytes.emplace(entry.file_size(), '\0');
    std::ifstream(entry.path(), std::ios::binary).read(bytes->data(), std::ssize(*bytes));
  }
  return tree;
}

void write_tree(const fs::path& root, const Tree& tree) {
  fs::remove_all(root);
  fs::create_directories(root);
  for (const auto& [path, bytes] : tree) {
    if (bytes) {
      std::ofstream(root / path, std::ios::binary) << *bytes;
    } else {
      fs::create_directory(root / path);
    }
  }
}

SimulatedDisk::SimulatedDisk(fs::path root, Tree start, Faults faults)
    : root_(std::move(root)), start_(std::move(start)), faults_(std::move(faults)) {
  write_tree(root_, start_);
  for (const auto& [path, bytes] : start_) files_[path] = next_file_++;
  watching_disk = this;
}

void SimulatedDisk::heal() {
  const std::lock_guard lock(mutex_);
  faults_.at = SIZE_MAX;
}

void SimulatedDisk::stop() {
  SimulatedDisk* self = this;
  watching_disk.compare_exchange_strong(self, nullptr);
}

std::size_t SimulatedDisk::calls() const {
  const std::lock_guard lock(mutex_);
  return log_.size();
}

bool SimulatedDisk::is_watching() { return watching_disk != nullptr; }

long SimulatedDisk::intercept(Call call, const std::function<long()>& perform) {
  SimulatedDisk* disk = watching_disk;
  return disk != nullptr ? disk->handle(std::move(call), perform) : perform();
}

std::optional<std::string> SimulatedDisk::relative(const std::string& path) const {
  const std::string inside = fs::path(path).lexically_normal().lexically_relative(root_);
  if (inside.empty() || inside.starts_with("..")) return std::nullopt;
  return inside == "." ? "" : inside;
}

bool SimulatedDisk::must_fail(const Call& call) const {
  if (faults_.kind == Faults::Kind::kOnce || log_.size() < faults_.at) return log_.size() == faults_.at;
  return faults_.kind == Faults::Kind::kForGood || call.kind == CallKind::kWrite ||
         call.kind == CallKind::kCreate || call.kind == CallKind::kMakeFolder;
}

long SimulatedDisk::handle(Call call, const std::function<long()>& perform) {
  const auto path = relative(call.path);
  if (!path) return call.kind == CallKind::kSync ? 0 : perform();
  const std::lock_guard lock(mutex_);
  call.path = *path;
  const bool makes_name = call.kind == CallKind::kCreate || call.kind == CallKind::kMakeFolder;
  const bool exists = path->empty() || files_.contains(*path);
  if (makes_name == exists) return perform();
  if (call.kind == CallKind::kSync && faults_.skips_sync && faults_.skips_sync(*path)) return 0;
  if (!path->empty()) call.file = makes_name ? next_file_++ : files_.at(*path);
  if (must_fail(call)) {
    call.failed = true;
    log_.push_back(std::move(call));
    errno = faults_.kind == Faults::Kind::kFullDisk ? ENOSPC : EIO;
    return -1;
  }
  const long result = call.kind == CallKind::kSync ? 0 : perform();
  if (result < 0) return result;
  if (call.kind == CallKind::kWrite) call.bytes.resize(result);
  if (call.kind == CallKind::kRename) files_[call.bytes = relative(call.bytes).value()] = call.file;
  if (call.kind == CallKind::kRename || call.kind == CallKind::kRemove) files_.erase(*path);
  if (makes_name) files_[*path] = call.file;
  log_.push_back(std::move(call));
  return result;
}

std::vector<bool> SimulatedDisk::synced_calls(std::size_t calls) const {
  std::vector<bool> synced(calls);
  std::set<std::string> folders;
  std::set<std::size_t> sizes;
  std::map<std::size_t, bool> next_sync_works;
  for (std::size_t i = calls; i-- > 0;) {
    const Call& call = log_[i];
    if (call.kind == CallKind::kSync) {
      next_sync_works[call.file] = !call.failed;
      if (call.failed) continue;
      folders.insert(call.path);
      sizes.insert(call.file);
    } else if (changes_a_name(call.kind)) {
      synced[i] = folders.contains(parent_of(call.path));
    } else {
      synced[i] = call.kind == CallKind::kWrite ? next_sync_works[call.file] : sizes.contains(call.file);
    }
  }
  return synced;
}

Tree SimulatedDisk::after_power_cut(std::size_t calls, Luck luck, std::mt19937_64& random) const {
  std::map<std::string, std::size_t> names;
  std::map<std::size_t, std::optional<std::string>> files;
  for (const auto& [path, bytes] : start_) {
    files[files.size() + 1] = bytes;
    names[path] = files.size();
  }
  const std::vector<bool> synced = synced_calls(calls);
  // A fair coin would hardly ever keep all of a commit but one write.
  const std::uint64_t odds = random() % 2 == 0 ? 2 : 16;
  const auto is_lucky = [&] { return luck == Luck::kMixed ? random() % odds != 0 : luck == Luck::kAllKept; };
  for (std::size_t i = 0; i < calls; ++i) {
    const Call& call = log_[i];
    if (call.failed || call.kind == CallKind::kSync) continue;
    if (call.kind == CallKind::kCreate) files[call.file].emplace();
    const bool is_kept = synced[i] || (luck == Luck::kNamesKept && changes_a_name(call.kind));
    if (!is_kept && !is_lucky()) continue;
    if (call.kind == CallKind::kWrite) {
      const bool is_whole = synced[i] || is_lucky();
      apply_write(files[call.file].value(), call, [&] { return is_whole || random() % 2 == 0; });
    } else if (call.kind == CallKind::kTruncate) {
      files[call.file].value().resize(call.offset);
    } else {
      names.erase(call.path);
      if (call.kind != CallKind::kRemove)
        names[call.kind == CallKind::kRename ? call.bytes : call.path] = call.file;
    }
  }
  Tree tree;
  for (const auto& [path, file] : names) {
    if (parent_of(path).empty() || tree.contains(parent_of(path))) tree[path] = files[file];
  }
  return tree;
}

}  // namespace deltaic::torture
