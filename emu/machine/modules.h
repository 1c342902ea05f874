#pragma once

#include "ir/base/library.h"

namespace tilestep::emu {

/// Registers the modules of a library. False if it does not define tilestepModules.
bool addModules(const Library& library);

}  // namespace tilestep::emu
