#include "traces/pending_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <random>
#include <system_error>

namespace tilestep::traces {

namespace fs = std::filesystem;

WriteError::WriteError(const fs::path& path, int number)
    : ProfileError(fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(number))),
      errorNumber(number) {}

fs::path followLinks(const fs::path& path) {
  constexpr int mostLinks = 40;  // As in Linux.
  std::error_code error;
  fs::path file = fs::absolute(path, error);
  // weakly_canonical stops at a missing part, so it leaves a link that dangles, or that comes after "missing/..".
  for (int i = 0; i < mostLinks; ++i) {
    fs::path next = fs::weakly_canonical(file, error);
    if (error) break;
    if (fs::is_symlink(next, error)) next = next.parent_path() / fs::read_symlink(next, error);
    if (next == file) break;
    file = next;
  }
  return file;
}

PendingFile::PendingFile(const fs::path& path, Link link) {
  std::error_code error;
  isDevice_ = fs::is_other(path, error);
  // The working folder may change before the file is published.
  path_ = link == Link::Followed && !isDevice_ ? followLinks(path) : fs::absolute(path, error);
  const bool isPrivate = path.empty() || isDevice_;
  const fs::path folder = isPrivate ? fs::temp_directory_path(error) : path_.parent_path();
  if (path.empty()) path_ = folder / "tilestep";
  fs::create_directories(folder, error);
  if (error) throw WriteError(path_, error.value());

  constexpr std::size_t longestName = 200;  // File systems allow 255 bytes.
  const std::string name = path_.filename().string().substr(0, longestName);
  temporaryPath_ = folder / fmt::format("{}.{:08x}.partial", name, std::random_device()());
  descriptor_ = ::open(temporaryPath_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, isPrivate ? 0600 : 0666);
  if (descriptor_ < 0) fail();
  if (path.empty()) discard();
}

PendingFile::~PendingFile() {
  ::close(descriptor_);
  discard();
}

void PendingFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(descriptor_, bytes.data(), bytes.size(), size_);
    if (written < 0) fail();
    size_ += written;
    bytes.remove_prefix(written);
  }
}

void PendingFile::truncate(std::int64_t size) {
  if (size != size_ && ::ftruncate(descriptor_, size) != 0) fail();
  size_ = size;
}

void PendingFile::publish() {
  if (temporaryPath_.empty()) return;
  if (isDevice_) {
    std::ifstream contents(temporaryPath_, std::ios::binary);
    std::ofstream device(path_, std::ios::binary);
    if (contents.peek() != EOF) device << contents.rdbuf();
    if (!device.flush() || contents.peek() != EOF) fail();
    discard();
    return;
  }
  if (struct stat older{}; ::stat(path_.c_str(), &older) == 0) {
    ::fchmod(descriptor_, older.st_mode);  // Some file systems keep no modes.
  }
  if (::fsync(descriptor_) != 0 || std::rename(temporaryPath_.c_str(), path_.c_str()) != 0) fail();
  temporaryPath_.clear();
}

void PendingFile::discard() {
  if (!temporaryPath_.empty()) ::unlink(temporaryPath_.c_str());
  temporaryPath_.clear();
}

std::string PendingFile::contents() const {
  std::string bytes(size_, '\0');
  for (std::int64_t done = 0; done < size_;) {
    const ssize_t count = ::pread(descriptor_, bytes.data() + done, size_ - done, done);
    if (count < 0) fail();
    if (count == 0) return bytes.substr(0, done);
    done += count;
  }
  return bytes;
}

void PendingFile::fail() const { throw WriteError(path_, errno); }

}  // namespace tilestep::traces
