#pragma once

#include <cstddef>
#include <memory>

namespace tilestep {

/// Uninitialised memory, or null if the host has none. A few large blocks that were freed are kept for the next request
/// of their size: the C library hands those back to the system, whose fresh pages cost more than most ops on them.
std::shared_ptr<std::byte> allocateBlock(std::size_t bytes);

}  // namespace tilestep
