#pragma once

#include <memory>

#include "ir/core/composite.h"

namespace tilestep::ops {

/// Every operator that a new program may use.
std::shared_ptr<const OpTable> registered();

}  // namespace tilestep::ops
