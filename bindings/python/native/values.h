#pragma once

// In Python a value is its index in its builder's graph, and None is an unset one.

#include "ir/core/builder.h"

namespace tilestep::python {

using OptionalIds = std::vector<std::optional<ValueId>>;

inline OptionalIds optionalIdsOf(const Values& values) {
  OptionalIds ids;
  for (const Value value : values) ids.push_back(value ? std::optional(value.id()) : std::nullopt);
  return ids;
}

inline Values valuesOf(Builder& builder, const OptionalIds& ids) {
  Values values;
  for (const auto& id : ids) values.push_back(id ? builder.value(*id) : Value());
  return values;
}

}  // namespace tilestep::python
