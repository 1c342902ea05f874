#pragma once

#include <memory>

#include "ir/core/composite.h"

namespace tilestep::ops {

/// Every operator that a new program may use. The table never changes, so a program keeps the one it was made with.
std::shared_ptr<const OpTable> registered();

/// Later tables have this definition, in place of any other of its name. Any thread may call either function.
void addToRegistered(Composite definition);

}  // namespace tilestep::ops
