#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <new>
#include <stdexcept>
#include <string_view>

namespace tilestep {

/// A failed allocation on this computer, with its purpose. It is no Error, so nothing takes it for a fault of the
/// model.
class HostOutOfMemory : public std::bad_alloc {
 public:
  HostOutOfMemory(std::int64_t bytes, std::string_view purpose)
      : message_(fmt::format("this computer ran out of memory for the {} bytes of {}", bytes, purpose)) {}

  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  ///< Unlike a string, it is copied without throwing.
};

}  // namespace tilestep
