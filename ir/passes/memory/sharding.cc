#include "ir/passes/memory/sharding.h"

#include <algorithm>
#include <optional>

#include "ir/core/emit.h"
#include "ir/core/rewrite.h"
#include "ir/passes/editing.h"

namespace tilestep::passes {
namespace {

Shards shardsOver(ReplicaGroups domain, Shape whole, std::int64_t replicas) {
  Shards shards{std::move(whole)};
  for (const std::int64_t replica : range(replicas)) {
    if (domain.rankOf(replica) > 0) continue;
    Ints& group = shards.groups.emplace_back();
    for (const std::int64_t rank : range(domain.size)) group.push_back(domain.member(replica, rank));
  }
  return shards;
}

/// The same collective, as another primitive or over other groups.
Value collectiveLike(const Op& model, OpKind kind, Value x, ReplicaGroups groups) {
  if (groups.size == 1) return x;
  Attributes attributes = model.attributes;
  attributes.set("group_size", groups.size);
  attributes.set("group_stride", groups.stride);
  return x.builder().primitive(kind, {x}, std::move(attributes)).front();
}

/// This replica's shard of a tensor that all hold.
Value ownShard(Value whole, ReplicaGroups domain) {
  return whole.builder().composite("popxl::OwnShard", 1, {whole},
                                   {{"group_size", domain.size}, {"group_stride", domain.stride}})[0];
}

/// A shard of `elements` with zeros in its padding, where arithmetic may have left anything.
Value withoutPadding(Value shard, std::int64_t elements, ReplicaGroups domain) {
  const std::int64_t width = shard.elements(), tail = std::min(width, width * domain.size - elements);
  if (tail == 0) return shard;
  Ints isElement;
  for (const std::int64_t rank : range(domain.size)) {
    for (const std::int64_t i : range(tail)) isElement.push_back((rank + 1) * width - tail + i < elements ? 1 : 0);
  }
  const Value mask =
      ownShard(shard.builder().constant(Tensor::fromInts({DType::Bool, {domain.size * tail}}, isElement)), domain);
  const Value end = select(mask, sliceAxis(shard, 0, width - tail, tail), 0);
  return tail == width ? end : concat({sliceAxis(shard, 0, 0, width - tail), end}, 0);
}

class Sharder {
 public:
  Sharder(Program& program, GraphId graph, const LocatedVariables& located)
      : rebuild_(program, graph), builder_(rebuild_.builder), old_(rebuild_.old), located_(located) {
    for (const Op& op : old_.ops) {
      const std::optional<ReplicaGroups> domain = domainOfAccess(op);
      if (domain && op.kind == OpKind::VariableWrite) spread(rebuild_.flow.producerOf(op.inputs[0]), *domain);
    }
    for (const Op& op : old_.ops) {
      const std::optional<ReplicaGroups> domain = domainOfAccess(op);
      if (!domain || op.kind != OpKind::VariableRead) continue;
      for (const Op* user : rebuild_.flow.consumersOf(op.outputs[0])) spread(user, *domain);
    }
  }

  void emit() {
    for (const Op& op : old_.ops) {
      if (const std::optional<ReplicaGroups> domain = domainOfAccess(op)) {
        access(op, *domain);
      } else if (domains_.contains(&op)) {
        compute(op, domains_.at(&op));
      } else {
        if (op.kind == OpKind::AllReduce && scatter(op)) continue;
        if (op.kind == OpKind::Reduce && sumShards(op)) continue;
        Values inputs;
        for (const ValueId input : op.inputs) inputs.push_back(input ? whole(input, op) : Value{});
        rebuild_.keep(op, inputs);
      }
    }
  }

 private:
  struct Shard {
    Value value;
    ReplicaGroups domain;
  };

  std::optional<ReplicaGroups> domainOfAccess(const Op& op) const {
    if (op.kind != OpKind::VariableRead && op.kind != OpKind::VariableWrite) return std::nullopt;
    const auto found = located_.find(op.variable());
    return found != located_.end() && found->second.isSharded() ? std::optional(found->second.shards) : std::nullopt;
  }

  bool canTakeShards(const Op& op) const {
    const bool isAlias = op.kind == OpKind::Reshape && old_[op.inputs[0]].type == old_[op.outputs[0]].type;
    return op.context.phase == Phase::Update && (isElementwise(op.kind) || isAlias);
  }

  /// Shards all the elementwise work that hangs together with `first`.
  void spread(const Op* first, ReplicaGroups domain) {
    for (std::vector<const Op*> pending{first}; !pending.empty();) {
      const Op* const op = pending.back();
      pending.pop_back();
      if (op == nullptr || !canTakeShards(*op) || !domains_.try_emplace(op, domain).second) continue;
      for (const ValueId input : op->inputs) pending.push_back(rebuild_.flow.producerOf(input));
      const std::vector<const Op*>& users = rebuild_.flow.consumersOf(op->outputs[0]);
      pending.insert(pending.end(), users.begin(), users.end());
    }
  }

  Value whole(ValueId id, const Op& user) {
    Value& value = rebuild_.values[id];
    if (value) return value;
    const auto& [part, domain] = shards_.at(id);
    const Op& producer = *rebuild_.flow.producerOf(id);
    builder_.context = contextBeside(user.context, "ReplicatedAllGather", producer.context.origin.name);
    builder_.context.ipu = producer.context.ipu;
    builder_.context.tileSet =
        producer.kind == OpKind::VariableRead ? located_.at(producer.variable()).loadTileSet : producer.context.tileSet;
    const TensorType& type = old_[id].type;
    return value = reshape(sliceAxis(reshape(allGather(part, domain), {-1}), 0, 0, type.elements()), type.shape);
  }

  Value shard(ValueId id, ReplicaGroups domain, const Op& user) {
    if (const auto known = shards_.find(id); known != shards_.end() && known->second.domain == domain) {
      return known->second.value;
    }
    const Op& producer = *rebuild_.flow.producerOf(id);
    const Value all = whole(id, user);
    const Shape shape{ceilDiv(all.elements(), domain.size)};
    builder_.context = user.context;
    if (producer.kind == OpKind::Constant && producer.attributes.tensor("value").rank() == 0) {
      return builder_.primitive(OpKind::Constant, {},
                                {{"value", producer.attributes.tensor("value")}, {"shape", shape}})[0];
    }
    if (producer.kind == OpKind::Broadcast && old_[producer.inputs[0]].type.elements() == 1) {
      return broadcastTo(reshape(rebuild_.values[producer.inputs[0]], {}), shape);
    }
    builder_.context.origin.type = "ReplicatedShard";
    const Value part = ownShard(all, domain);
    shards_.try_emplace(id, Shard{part, domain});
    return part;
  }

  void access(const Op& op, ReplicaGroups domain) {
    if (op.kind == OpKind::VariableWrite) return rebuild_.keep(op, {shard(op.inputs[0], domain, op)});
    builder_.context = op.context;
    shards_[op.outputs[0]] = {builder_.read(op.variable()), domain};
  }

  void compute(const Op& op, ReplicaGroups domain) {
    Values inputs;
    for (const ValueId input : op.inputs) inputs.push_back(shard(input, domain, op));
    builder_.context = op.context;
    const Value result = isElementwise(op.kind) ? builder_.primitive(op.kind, inputs, op.attributes)[0] : inputs[0];
    shards_[op.outputs[0]] = {result, domain};
  }

  /// Replaces an all-reduce whose result is only wanted in shards. Returns whether it has.
  bool scatter(const Op& op) {
    const std::vector<const Op*>& users = rebuild_.flow.consumersOf(op.outputs[0]);
    const auto takesShards = [&](const Op* user) { return domains_.contains(user); };
    if (users.empty() || !std::ranges::all_of(users, takesShards)) return false;
    const ReplicaGroups domain = domains_.at(users[0]), all = ReplicaGroups::of(op);
    if (!subdivides(domain, all)) return false;

    const Value x = whole(op.inputs[0], op);
    builder_.context = op.context;
    builder_.context.origin.type = "ReplicatedReduceScatter";
    const Value padded = pad(reshape(x, {-1}), {0}, {roundUp(x.elements(), domain.size) - x.elements()});
    Value part = collectiveLike(op, OpKind::ReduceScatter, reshape(padded, {domain.size, -1}), domain);
    // The replicas that hold the same part in other domains lie between those of one domain, or beyond them.
    builder_.context = op.context;
    const std::int64_t span = domain.size * domain.stride;
    part = collectiveLike(op, OpKind::AllReduce, part, {domain.stride / all.stride, all.stride});
    part = collectiveLike(op, OpKind::AllReduce, part, {all.size * all.stride / span, span});
    shards_[op.outputs[0]] = {part, domain};
    return true;
  }

  /// Replaces the sum of all elements of a tensor that is in shards. Returns whether it has.
  bool sumShards(const Op& op) {
    const TensorType& result = old_[op.outputs[0]].type;
    const auto found = shards_.find(op.inputs[0]);
    if (found == shards_.end() || op.context.phase != Phase::Update || op.combiner() != OpKind::Add ||
        result.elements() != 1) {
      return false;
    }
    const auto& [part, domain] = found->second;
    builder_.context = op.context;
    const Value own = reduceSum(withoutPadding(part, old_[op.inputs[0]].type.elements(), domain), {0});
    builder_.context.origin.type = "ReplicatedAllReduce";
    rebuild_.values[op.outputs[0]] = reshape(allReduce(OpKind::Add, own, domain), result.shape);
    return true;
  }

  Rebuild rebuild_;
  Builder& builder_;
  const Graph& old_;
  const LocatedVariables& located_;
  std::map<const Op*, ReplicaGroups> domains_;  ///< Of the ops that work on shards.
  std::map<ValueId, Shard> shards_;
};

}  // namespace

void shardVariables(Program& program, const std::vector<GraphId>& graphs, const LocatedVariables& located) {
  bool shardsAny = false;
  for (const auto& [id, where] : located) {
    if (!where.isSharded()) continue;
    Variable& variable = program.variables[id.index];
    variable.location.shards = shardsOver(where.shards, variable.type.shape, program.replicas);
    variable.type.shape = {ceilDiv(variable.type.elements(), where.shards.size)};
    shardsAny = true;
  }
  if (!shardsAny) return;
  for (const GraphId graph : graphs) {
    Sharder(program, graph, located).emit();
    removeDeadOps(program, graph);
  }
}

}  // namespace tilestep::passes
