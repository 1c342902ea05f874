#pragma once

#include "ir/core/composite.h"

namespace tilestep::ops::popxl {

/// Each is defined in the file of that name.
void addAddons(OpTable& table);
void addAliases(OpTable& table);
void addCollectives(OpTable& table);
void addNumeric(OpTable& table);
void addTensorParallel(OpTable& table);
void addVarUpdates(OpTable& table);

inline ReplicaGroups groupsOf(const CompositeCall& call) {
  return {.size = call.attributes.integer("group_size"), .stride = call.attributes.integer("group_stride")};
}

}  // namespace tilestep::ops::popxl
