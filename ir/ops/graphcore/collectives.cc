#include "ir/ops/graphcore/families.h"

namespace tilestep::ops::graphcore {
namespace {

/// A stride of 0 spreads each group over all the replicas.
ReplicaGroups groupsOf(const CompositeCall& call) {
  const std::int64_t replicas = call.builder.program().replicas;
  const std::int64_t size = call.attributes.integer("group_size", replicas);
  const std::int64_t stride = call.attributes.integer("group_stride", 1);
  if (size < 1 || stride < 0 || replicas % size != 0 || (stride > 0 && replicas / size % stride != 0)) {
    throw Error("{} replicas cannot form groups of {} that are {} apart", replicas, size, stride);
  }
  return {size, stride == 0 ? replicas / size : stride};
}

/// Applies `collective`, or `mean`, as the attribute `op` asks.
Value combined(const CompositeCall& call, Value x, Value (*collective)(OpKind, Value, ReplicaGroups),
               Value (*mean)(Value, ReplicaGroups)) {
  const std::string op = choice(call, "op", {"add", "mean", "mul", "min", "max", "and", "or", "square_add"});
  const ReplicaGroups groups = groupsOf(call);
  if (op == "mean") return mean(x, groups);
  if (op != "square_add" && op != "mul") return collective(parseOpKind(op), x, groups);
  const Value wide = widen(x);
  return convert(op == "mul" ? collective(OpKind::Mul, wide, groups) : collective(OpKind::Add, wide * wide, groups),
                 x.dtype());
}

Value replicatedAllReduce(const CompositeCall& call) { return combined(call, call.input(0), allReduce, allReduceMean); }

/// Member i of a group gets part i of the flattened, zero-padded operand.
Value replicatedReduceScatter(const CompositeCall& call) {
  const std::int64_t elements = call.input(0).elements();
  const std::int64_t members = groupsOf(call).size;
  const std::int64_t share = ceilDiv(elements, members);
  const Value padded = pad(reshape(call.input(0), {elements}), {0}, {share * members - elements});
  return combined(call, reshape(padded, {members, share}), reduceScatter, reduceScatterMean);
}

}  // namespace

void addCollectives(OpTable& table) {
  const std::string attributes = "op group_size group_stride";
  define(table, {"ai.graphcore::ReplicatedAllReduce", 1, "x", attributes}, replicatedAllReduce);
  define(table, {"ai.graphcore::ReplicatedReduceScatter", 1, "x", attributes}, replicatedReduceScatter);
}

}  // namespace tilestep::ops::graphcore
