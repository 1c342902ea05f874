// Chooses each collective's algorithm, and cuts one that spans racks into phases.

#include "emu/lower/collectives/collectives.h"

#include <limits>
#include <numeric>
#include <optional>

#include "emu/lower/collectives/algorithms.h"
#include "emu/lower/collectives/relay.h"

namespace tilestep::emu {
namespace {

class CollectiveLowering {
 public:
  CollectiveLowering(Emitter& emitter, Circuits& circuits, Combining combining)
      : emitter_(emitter), circuits_(circuits), combining_(combining) {}

  /// [S,W] -> [S,W]. It sums each element as reduceScatter does, so that sharding a tensor changes no bit.
  View allReduce(const View& rows, ReplicaGroups groups) {
    if (const std::optional<Phases> phases = phasesOf(groups)) {
      const View part = allReduce(scatterInRack(rows, *phases), phases->acrossRacks);
      return gatherInRack(part, *phases);
    }
    Relay relay = cheapest(groups, rows->shape[1], true);
    allocate(relay);
    if (relay.itinerary().reducesLocally) {
      gatherRows(relay, reshape(rows, {rows->elements()}));
      relay.combineLocally();
      return reshape(firstRowOf(relay), rows->shape);
    }
    relay.loadRows(rows);
    relay.scatter();
    relay.gather();
    return relay.rows();
  }

  /// [S,W] -> [W].
  View reduceScatter(const View& rows, ReplicaGroups groups) {
    if (const std::optional<Phases> phases = phasesOf(groups)) {
      return reduceScatter(scatterInRack(rows, *phases), phases->acrossRacks);
    }
    Relay relay = cheapest(groups, rows->shape[1], true);
    if (relay.itinerary().reducesLocally) {
      Relay direct = swapped(rows, groups, relay.itinerary().name);
      direct.rows();
      direct.combineLocally();
      return firstRowOf(direct);
    }
    allocate(relay);
    relay.loadRows(rows);
    relay.scatter();
    return firstRowOf(relay);
  }

  /// [W] -> [S,W].
  View allGather(const View& row, ReplicaGroups groups) {
    if (const std::optional<Phases> phases = phasesOf(groups)) {
      return gatherInRack(allGather(row, phases->acrossRacks), *phases);
    }
    Relay relay = cheapest(groups, row->elements(), false);
    allocate(relay);
    return gatherRows(relay, row);
  }

  /// [S,W] -> [S,W]. No row is sent twice, so there is nothing for an algorithm to save.
  View allToAll(const View& rows, ReplicaGroups groups) { return swapped(rows, groups, "direct").rows(); }

 private:
  struct Phases {
    ReplicaGroups inRack;
    ReplicaGroups acrossRacks;
  };

  /// Nothing unless the groups span racks, and fall into equal parts that each lie in one.
  std::optional<Phases> phasesOf(ReplicaGroups groups) const {
    const DeviceProgram& device = emitter_.device;
    const std::int64_t rack = device.topology.ipusPerRack(), apart = groups.stride * device.ipusPerReplica;
    if (groups.size * apart <= rack || rack % apart != 0) return {};
    const std::int64_t together = std::gcd(rack / apart, groups.size);
    if (together == 1) return {};
    return Phases{{together, groups.stride}, {groups.size / together, groups.stride * together}};
  }

  Circuit& circuitOf(ReplicaGroups groups) {
    const std::int64_t ipu = emitter_.place().ipu;
    return circuits_.bySizeStrideAndIpu.try_emplace({groups.size, groups.stride, ipu}, emitter_.device, groups, ipu)
        .first->second;
  }

  /// [R x L, W] -> [R, W]: the rows of the members that are at this one's place in their racks.
  View scatterInRack(const View& rows, Phases phases) {
    const std::int64_t racks = phases.acrossRacks.size, size = phases.inRack.size, width = rows->shape[1];
    const View byPlace = reshape(transpose(reshape(rows, {racks, size, width}), {1, 0, 2}), {size, racks * width});
    return reshape(reduceScatter(byPlace, phases.inRack), {racks, width});
  }

  /// [R, W] -> [R x L, W].
  View gatherInRack(const View& part, Phases phases) {
    const std::int64_t racks = phases.acrossRacks.size, size = phases.inRack.size, width = part->shape[1];
    const View byPlace = allGather(reshape(part, {racks * width}), phases.inRack);
    return reshape(transpose(reshape(byPlace, {size, racks, width}), {1, 0, 2}), {racks * size, width});
  }

  /// Gives the relay its buffer, and the constant that tells each tile which replica it is in.
  void allocate(Relay& relay) {
    BufferId& replicaIndex = circuits_.replicaIndices[emitter_.place()];
    if (!replicaIndex) {
      std::vector<Tensor> indices;
      for (const std::int64_t replica : range(emitter_.device.replicas)) {
        indices.push_back(Tensor::scalar(DType::Int32, static_cast<double>(replica)));
      }
      const TileRange tiles = emitter_.tiles();
      const View view = emitter_.storage.addConstant("replica index", emitter_.place(), {tiles.count}, indices);
      emitter_.storage.layOut(view, emitter_.place(), Layout::rowMajor({tiles.count}, {1}, tiles.first));
      replicaIndex = view->buffer;
    }
    relay.allocate(replicaIndex);
  }

  /// The relay that is estimated to be fastest at an all-reduce of rows of this width, or else at an all-gather.
  Relay cheapest(ReplicaGroups groups, std::int64_t width, bool reduces) {
    const auto algorithms = algorithmsNamed(emitter_.device.target.collective.algorithm);
    std::optional<Relay> best;
    double least = std::numeric_limits<double>::infinity();
    for (const auto& [name, algorithm] : algorithms) {
      Itinerary itinerary(name, algorithm, groups.size);
      const bool isLocal = reduces && itinerary.reducesLocally;
      const bool needsRoom = isLocal || (reduces && itinerary.inboxPieces() > 2);
      if (best && needsRoom && emitter_.storage.prefersEvenLayouts) continue;

      Relay relay(emitter_, circuitOf(groups), std::move(itinerary), combining_, isLocal ? groups.size * width : width);
      double cycles = 0;
      if (algorithms.size() > 1) {
        cycles = (reduces && !isLocal ? 2 : 1) * relay.cyclesOnLinks(least);
        if (reduces) cycles += relay.cyclesToCombine(isLocal);
      }
      if (cycles >= least) continue;
      least = cycles;
      best.emplace(std::move(relay));
    }
    return std::move(best).value();
  }

  static View gatherRows(Relay& relay, const View& row) {
    relay.loadFirstRow(row);
    relay.gather();
    return relay.rows();
  }

  /// A relay that has sent each row straight to its member.
  Relay swapped(const View& rows, ReplicaGroups groups, const std::string& name) {
    Relay relay(emitter_, circuitOf(groups), {name, broadcastRounds, groups.size}, combining_, rows->shape[1]);
    allocate(relay);
    relay.loadRows(rows);
    relay.swapSlots();
    return relay;
  }

  /// A copy, so that the other rows need not stay live.
  View firstRowOf(const Relay& relay) { return emitter_.copyOf(relay.firstRow(), emitter_.place(), "result"); }

  Emitter& emitter_;
  Circuits& circuits_;
  Combining combining_;
};

}  // namespace

View lowerCollective(Emitter& emitter, Circuits& circuits, const Op& op, const View& x, DType dtype) {
  const ReplicaGroups groups = ReplicaGroups::of(op);
  const bool combines = op.kind == OpKind::AllReduce || op.kind == OpKind::ReduceScatter;
  CollectiveLowering lowering(emitter, circuits,
                              {dtype, combines ? op.combiner() : OpKind::Add, op.attributes.flag("mean")});
  const View flat = reshape(x, {x->elements()});
  const bool isAlone = groups.size == 1;
  switch (op.kind) {
    case OpKind::AllReduce: {
      if (isAlone) return x;
      const std::int64_t length = x->elements(), width = ceilDiv(length, groups.size);
      const View padded = pad(flat, Tensor::zeros({dtype, {}}), {0}, {groups.size * width - length}, {0});
      const View rows = lowering.allReduce(reshape(padded, {groups.size, width}), groups);
      return reshape(sliceAxis(reshape(rows, padded->shape), 0, 0, length), x->shape);
    }
    case OpKind::ReduceScatter:
      return isAlone ? flat : lowering.reduceScatter(x, groups);
    case OpKind::AllGather:
      return isAlone ? reshape(x, {1, x->elements()}) : lowering.allGather(x, groups);
    default:
      return isAlone ? x : lowering.allToAll(x, groups);
  }
}

}  // namespace tilestep::emu
