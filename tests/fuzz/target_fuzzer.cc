// A libFuzzer target: any bytes are either refused with an Error, or are a target that can be written and read back.

#include <cstddef>
#include <cstdint>

#include "emu/target/target.h"
#include "ir/base/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tilestep;
  std::string written;
  try {
    written = emu::toToml(emu::parseTarget({reinterpret_cast<const char*>(data), size}, "target.toml"));
  } catch (const Error&) {
    return 0;
  }
  ensure(emu::toToml(emu::parseTarget(written, "written.toml")) == written, "a target reads back as it was written");
  return 0;
}
