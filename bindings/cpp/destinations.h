#pragma once

#include <filesystem>
#include <vector>

namespace tilestep {

/// Refuses, before any work is done, a file that cannot be written, or that would take the place of one that is read
/// or of another result, under whatever name.
void checkDestinations(const std::vector<std::filesystem::path>& written,
                       const std::vector<std::filesystem::path>& read);

}  // namespace tilestep
