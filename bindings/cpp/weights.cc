#include "bindings/cpp/weights.h"

#include <algorithm>

namespace tilestep {

Tensor readWeight(Engine& engine, const Program& program, VariableId id, std::int64_t replica) {
  const Variable& variable = program[id];
  const Location& location = variable.location;
  const auto heldBy = [&](std::int64_t holder) {
    return location.buffer ? engine.read(location.buffer, holder, location.entry) : engine.read(id, holder);
  };
  if (!location.shards) return heldBy(replica);

  Tensor whole = Tensor::uninitialized(variable.wholeType());
  for (std::int64_t start = 0; const std::int64_t member : location.shards->groupOf(replica)) {
    // The last shards end in padding.
    const std::int64_t size = std::min(variable.type.bytes(), whole.type().bytes() - start);
    std::copy_n(heldBy(member).data(), size, whole.data() + start);
    start += size;
  }
  return whole;
}

void writeWeight(Engine& engine, const Program& program, VariableId id, std::int64_t replica, const Tensor& whole) {
  const Variable& variable = program[id];
  const Location& location = variable.location;
  const auto give = [&](std::int64_t holder, const Tensor& value) {
    location.buffer ? engine.write(location.buffer, holder, location.entry, value) : engine.write(id, holder, value);
  };
  if (!location.shards) return give(replica, whole);

  checkHostValue(variable.name, variable.wholeType(), whole);
  for (const std::int64_t member : location.shards->groupOf(replica)) give(member, partHeld(variable, whole, member));
}

}  // namespace tilestep
