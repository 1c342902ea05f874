// A libFuzzer target: any bytes are either refused with a ProfileError, or are a profile that sums up and exports.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <sstream>

#include "traces/perfetto.h"
#include "traces/reader.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tilestep::traces;
  std::istringstream bytes({reinterpret_cast<const char*>(data), size});
  std::optional<Profile> profile;
  try {
    profile.emplace(bytes, "profile.pop");
  } catch (const ProfileError&) {
    return 0;
  }
  for (std::size_t run = 0; run < profile->runs().size(); ++run) static_cast<void>(profile->summary(run));
  std::ostringstream trace;
  writePerfetto(*profile, trace);
  return 0;
}
