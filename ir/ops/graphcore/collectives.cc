#include "ir/core/error.h"
#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

/// A stride of 0 spreads each group over all the replicas.
ReplicaGroups groupsOf(const CompositeCall& call) {
  const std::int64_t replicas = call.builder.program().replicas;
  const std::int64_t size = call.attributes.integer("group_size", replicas);
  const std::int64_t stride = call.attributes.integer("group_stride", 1);
  if (size < 1 || stride < 0 || replicas % size != 0 || (stride > 0 && replicas / size % stride != 0))
    throw Error("{} replicas cannot form groups of {} that are {} apart", replicas, size, stride);
  return {size, stride == 0 ? replicas / size : stride};
}

/// Applies `collective` as the attribute `op` asks.
Value combined(const CompositeCall& call, Value x, Value (*collective)(OpKind, Value, ReplicaGroups)) {
  const std::string op = call.attributes.text("op", "add");
  const ReplicaGroups groups = groupsOf(call);
  if (op == "mean") return collective(OpKind::Add, x, groups) / static_cast<double>(groups.size);
  if (op == "square_add") return collective(OpKind::Add, x * x, groups);
  for (const OpKind combiner : {OpKind::Add, OpKind::Mul, OpKind::Min, OpKind::Max, OpKind::And, OpKind::Or})
    if (op == nameOf(combiner)) return collective(combiner, x, groups);
  throw Error("the collective operator is '{}', but must be add, mean, mul, min, max, and, or or square_add", op);
}

Value replicatedAllReduce(const CompositeCall& call) { return combined(call, call.input(0), allReduce); }

/// Member i of a group gets part i of the flattened, zero-padded operand.
Value replicatedReduceScatter(const CompositeCall& call) {
  const std::int64_t elements = call.input(0).elements();
  const std::int64_t members = groupsOf(call).size;
  const std::int64_t part = ceilDiv(elements, members);
  const Value padded = pad(reshape(call.input(0), {elements}), {0}, {part * members - elements});
  return combined(call, reshape(padded, {members, part}), reduceScatter);
}

}  // namespace

void addCollectives(OpTable& table) {
  const std::vector<std::string> attributes = {"op", "group_size", "group_stride"};
  defineOne(table, "ReplicatedAllReduce", attributes, replicatedAllReduce);
  defineOne(table, "ReplicatedReduceScatter", attributes, replicatedReduceScatter);
}

}  // namespace tilestep::ops::graphcore
