#pragma once

#include "ir/core/composite.h"

namespace tilestep::ops::popxl {

/// Each is defined in the file of that name.
void addAliases(OpTable& table);
void addCollectives(OpTable& table);
void addNumeric(OpTable& table);
void addVarUpdates(OpTable& table);

}  // namespace tilestep::ops::popxl
