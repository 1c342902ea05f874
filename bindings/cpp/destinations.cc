#include "bindings/cpp/destinations.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <set>

#include "ir/base/error.h"
#include "traces/pending_file.h"

namespace tilestep {
namespace {

namespace fs = std::filesystem;

/// An errno, or 0. Missing folders will be made, in the nearest one that exists.
int faultInWriting(const fs::path& file) {
  std::error_code ignored;
  if (fs::is_directory(file, ignored)) return EISDIR;
  fs::path folder = file.parent_path();
  while (folder.has_relative_path() && !fs::exists(folder, ignored)) folder = folder.parent_path();
  if (!fs::is_directory(folder, ignored)) return ENOTDIR;
  return ::access(folder.c_str(), W_OK) == 0 ? 0 : errno;
}

}  // namespace

void checkDestinations(const std::vector<fs::path>& written, const std::vector<fs::path>& read) {
  std::set<fs::path> taken;
  for (const fs::path& path : written) {
    std::error_code ignored;
    if (fs::is_other(path, ignored)) continue;  // Such as /dev/null, which stays what it is.
    const fs::path file = traces::followLinks(path);
    if (const int fault = faultInWriting(file)) {
      throw Error("cannot write {}: {}", path.string(), std::generic_category().message(fault));
    }
    const auto isSame = [&](const fs::path& other) {
      return file == traces::followLinks(other) || fs::equivalent(file, other, ignored);
    };
    if (std::ranges::any_of(read, isSame)) {
      throw Error("{} is being read; choose another file to write to", path.string());
    }
    if (!taken.insert(file).second) {
      throw Error("{} is named for two results; choose another file to write to", path.string());
    }
  }
}

}  // namespace tilestep
