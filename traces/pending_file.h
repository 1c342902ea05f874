#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilestep::traces {

/// A file that has a temporary name until it is published, and is removed if it never is. Methods throw ProfileError.
class PendingFile {
 public:
  /// Makes the folder if need be. With an empty path, the file never has a name.
  explicit PendingFile(std::string path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void append(std::string_view bytes);
  void truncate(std::int64_t size);
  /// Renames it into place, if that has not been done. It can still be changed afterwards.
  void publish();

  std::int64_t size() const { return size_; }
  std::string contents() const;

 private:
  /// Reports errno.
  [[noreturn]] void fail() const;

  std::string path_;
  std::string temporaryPath_;
  int descriptor_ = -1;
  std::int64_t size_ = 0;
};

}  // namespace tilestep::traces
