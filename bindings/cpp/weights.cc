#include "bindings/cpp/weights.h"

#include <algorithm>

namespace tilestep {
namespace {

const Ints& groupOf(const Shards& shards, std::int64_t replica) {
  return *std::ranges::find_if(shards.groups,
                               [&](const Ints& group) { return std::ranges::count(group, replica) > 0; });
}

/// The bytes of a whole tensor that one shard has. Padding makes up for any that the last shards lack.
struct Part {
  Part(const TensorType& whole, const TensorType& shard, std::int64_t rank)
      : start(std::min(rank * shard.bytes(), whole.bytes())), size(std::min(shard.bytes(), whole.bytes() - start)) {}

  std::int64_t start;
  std::int64_t size;
};

}  // namespace

Tensor readWeight(Engine& engine, const Program& program, VariableId id, std::int64_t replica) {
  const Variable& variable = program[id];
  const Location& location = variable.location;
  const auto heldBy = [&](std::int64_t holder) {
    return location.buffer ? engine.read(location.buffer, holder, location.entry) : engine.read(id, holder);
  };
  if (!location.shards) return heldBy(replica);

  Tensor whole = Tensor::uninitialized({variable.type.dtype, location.shards->whole});
  for (std::int64_t rank = 0; const std::int64_t member : groupOf(*location.shards, replica)) {
    const Part part(whole.type(), variable.type, rank++);
    std::copy_n(heldBy(member).data(), part.size, whole.data() + part.start);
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

  checkHostValue(variable.name, {variable.type.dtype, location.shards->whole}, whole);
  for (std::int64_t rank = 0; const std::int64_t member : groupOf(*location.shards, replica)) {
    const Part part(whole.type(), variable.type, rank++);
    Tensor shard = Tensor::zeros(variable.type);
    std::copy_n(whole.data() + part.start, part.size, shard.data());
    give(member, shard);
  }
}

}  // namespace tilestep
