#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "traces/reader.h"

namespace tilestep::traces {

class WriteError : public ProfileError {
 public:
  WriteError(const std::filesystem::path& path, int number);

  int errorNumber;
};

/// The absolute path of the file that writing to `path` would reach, whether or not it exists yet.
std::filesystem::path followLinks(const std::filesystem::path& path);

/// A file that has a temporary name until it is published, and is removed if it never is. Every result is written
/// through one, so none is ever left half written. Methods throw WriteError.
class PendingFile {
 public:
  /// What becomes of a symbolic link at the path.
  enum class Link : std::uint8_t { Followed, Replaced };

  /// Makes the folder if need be. With an empty path, the file never has a name. The temporary name is
  /// NAME.RANDOM.partial.
  explicit PendingFile(const std::filesystem::path& path, Link link = Link::Followed);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void append(std::string_view bytes);
  void truncate(std::int64_t size);
  /// For a library that must open the file itself.
  const std::filesystem::path& temporaryPath() const { return temporaryPath_; }

  /// Renames it into place, with the mode of the file that it replaces, if that has not been done. It can still be
  /// changed afterwards. A device or a pipe stays what it is, and is sent the contents.
  void publish();
  void discard();

  std::int64_t size() const { return size_; }
  std::string contents() const;

 private:
  /// Reports errno.
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path temporaryPath_;
  bool isDevice_ = false;
  int descriptor_ = -1;
  std::int64_t size_ = 0;
};

}  // namespace tilestep::traces
