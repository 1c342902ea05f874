// Splitting a tensor over a group of replicas, and joining it again. Each is the other's gradient, with no sum: the
// whole tensor is taken to be the same on every member.

#include "ir/ops/definition.h"
#include "ir/ops/popxl/families.h"

namespace tilestep::ops::popxl {
namespace {

/// Every member's `part`, joined along `axis` in member order.
Value joinParts(Value part, std::int64_t axis, ReplicaGroups groups) {
  axis = normalizeAxis(axis, part.rank());
  Shape stacked = part.shape();
  stacked.insert(stacked.begin(), groups.size);
  Shape whole = part.shape();
  whole[axis] *= groups.size;
  const Value rows = allGather(reshape(part, {part.elements()}), groups);
  return reshape(moveAxis(reshape(rows, stacked), 0, axis), whole);
}

std::int64_t axisToShare(Value whole, std::int64_t axis, ReplicaGroups groups) {
  axis = normalizeAxis(axis, whole.rank());
  if (whole.dim(axis) % groups.size != 0) {
    throw Error("axis {} of {} does not divide among {} replicas", axis, whole.type(), groups.size);
  }
  return axis;
}

/// For member i, the i-th of the equal parts of `axis`.
Value ownPart(Value whole, std::int64_t axis, ReplicaGroups groups) {
  axis = axisToShare(whole, axis, groups);
  Shape part = whole.shape();
  part[axis] /= groups.size;
  Shape stacked = part;
  stacked.insert(stacked.begin() + axis, groups.size);
  const Value replica = whole.builder().primitive(OpKind::ReplicaIndex, {})[0];
  const Value rank = replica / static_cast<double>(groups.stride) % static_cast<double>(groups.size);
  return reshape(take(reshape(whole, stacked), rank, axis), part);
}

/// Shards are consecutive runs of the flattened tensor, padded with zeros to one length.
Value ownShard(Value whole, ReplicaGroups groups) {
  const std::int64_t padding = roundUp(whole.elements(), groups.size) - whole.elements();
  return ownPart(pad(reshape(whole, {whole.elements()}), {0}, {padding}), 0, groups);
}

/// A shard may be longer than it need be.
Value joinShards(Value shard, const Shape& shape, ReplicaGroups groups) {
  if (shard.elements() < ceilDiv(product(shape), groups.size)) {
    throw Error("{} is not one of {} shards of shape {}: gather over the group that it was sharded over", shard.type(),
                groups.size, toString(shape));
  }
  const Value padded = joinParts(reshape(shard, {shard.elements()}), 0, groups);
  return reshape(sliceAxis(padded, 0, 0, product(shape)), shape);
}

/// Member i gets the i-th of the equal parts of every member's `axis`, joined in member order.
Value swapParts(Value whole, std::int64_t axis, ReplicaGroups groups) {
  axis = axisToShare(whole, axis, groups);
  const Value first = moveAxis(whole, axis, 0);
  const Value rows = allToAll(reshape(first, {groups.size, whole.elements() / groups.size}), groups);
  return moveAxis(reshape(rows, first.shape()), 0, axis);
}

using AlongAxis = Value (*)(Value, std::int64_t, ReplicaGroups);

void defineAlongAxis(OpTable& table, std::string_view name, AlongAxis forward, AlongAxis backward) {
  define(
      table, {name, 1, "x", "axis group_size group_stride"},
      [forward](const CompositeCall& call) {
        return forward(call.input(0), call.attributes.integer("axis"), groupsOf(call));
      },
      [backward](const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
        return Values{backward(gradients[0], call.attributes.integer("axis"), groupsOf(call))};
      });
}

Values joinShardsGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  const Value shard = call.input(0), whole = reshape(gradients[0], {gradients[0].elements()});
  const ReplicaGroups groups = groupsOf(call);
  const Value padded = pad(whole, {0}, {shard.elements() * groups.size - whole.elements()});
  return {reshape(ownPart(padded, 0, groups), shard.shape())};
}

Values ownShardGradient(const CompositeCall& call, const Values& /*outputs*/, const Values& gradients) {
  return {joinShards(gradients[0], call.input(0).shape(), groupsOf(call))};
}

}  // namespace

void addCollectives(OpTable& table) {
  defineAlongAxis(table, "popxl::JoinParts", joinParts, ownPart);
  defineAlongAxis(table, "popxl::OwnPart", ownPart, joinParts);
  defineAlongAxis(table, "popxl::SwapParts", swapParts, swapParts);
  define(
      table, {"popxl::JoinShards", 1, "shard", "shape group_size group_stride"},
      [](const CompositeCall& call) {
        return joinShards(call.input(0), call.attributes.ints("shape"), groupsOf(call));
      },
      joinShardsGradient);
  define(
      table, {"popxl::OwnShard", 1, "whole", "group_size group_stride"},
      [](const CompositeCall& call) { return ownShard(call.input(0), groupsOf(call)); }, ownShardGradient);
}

}  // namespace tilestep::ops::popxl
