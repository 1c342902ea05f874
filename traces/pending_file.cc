#include "traces/pending_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

#include "traces/reader.h"

namespace tilestep::traces {

PendingFile::PendingFile(std::string path) {
  namespace fs = std::filesystem;
  const bool nameless = path.empty();
  std::error_code error;
  // The working folder may change before the file is published.
  const fs::path target = nameless ? fs::temp_directory_path(error) / "tilestep" : fs::absolute(std::move(path), error);
  path_ = target.string();
  if (!error) fs::create_directories(target.parent_path(), error);
  if (error) throw ProfileError(fmt::format("cannot write {}: {}", path_, error.message()));

  temporaryPath_ = fmt::format("{}.{:08x}.partial", path_, std::random_device()());
  descriptor_ = ::open(temporaryPath_.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, nameless ? 0600 : 0666);
  if (descriptor_ < 0) fail();
  if (nameless) ::unlink(std::exchange(temporaryPath_, {}).c_str());
}

PendingFile::~PendingFile() {
  ::close(descriptor_);
  if (!temporaryPath_.empty()) ::unlink(temporaryPath_.c_str());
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
  if (!temporaryPath_.empty() && std::rename(temporaryPath_.c_str(), path_.c_str()) != 0) fail();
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

void PendingFile::fail() const {
  throw ProfileError(fmt::format("cannot write {}: {}", path_, std::generic_category().message(errno)));
}

}  // namespace tilestep::traces
