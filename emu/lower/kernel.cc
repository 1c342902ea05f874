#include "emu/lower/kernel.h"

#include <algorithm>
#include <limits>

#include "emu/lower/block_search.h"

namespace tilestep::emu {
namespace {

using Kind = ViewNode::Kind;

/// What a kernel would cost when cut into given blocks.
class Estimator {
 public:
  Estimator(const Target& target, const Kernel& kernel, std::int64_t tiles)
      : target_(target),
        kernel_(kernel),
        tiles_(tiles),
        budget_(kernel.memoryProportion * static_cast<double>(target.tile.memoryBytes - target.tile.reservedBytes)) {}

  struct Estimate {
    double cycles;
    double bytes;
  };

  /// Bit i of `resident` says that input i needs no exchange.
  Estimate operator()(const Shape& block, std::uint64_t resident = 0) const {
    std::int64_t partials = 1, results = 1, parts = 1, innermostCut = -1;
    for (std::int64_t loop = 0; loop < std::ssize(block); ++loop) {
      const std::int64_t loopParts = ceilDiv(kernel_.loops[loop], block[loop]);
      (loop < kernel_.reducedLoops ? partials : results) *= loop < kernel_.reducedLoops ? loopParts : block[loop];
      parts *= loopParts;
      if (loopParts > 1) innermostCut = loop;
    }
    const bool canPair = innermostCut >= 0 && ceilDiv(kernel_.loops[innermostCut], block[innermostCut]) % 2 == 0;

    double bytes = 0, words = 0;
    for (std::size_t i = 0; i < kernel_.inputs.size(); ++i) {
      const auto& [view, access] = kernel_.inputs[i];
      const auto boxBytes = static_cast<double>(access.elements(block) * view->elementBytes);
      bytes += boxBytes;
      if (i < 64 && (resident >> i & 1U) != 0) continue;
      const bool paired = canPair && !access.uses(innermostCut);
      words += boxBytes / static_cast<double>(std::max(target_.exchange.bytesPerCycle,
                                                       paired ? target_.exchange.pairedBytesPerCycle : 0));
    }
    const Vertex& vertex = partials > 1 ? *kernel_.partialVertex : *kernel_.vertex;
    double cycles = exchangeCycles(words) + static_cast<double>(vertex.cost(target_, block).total(target_));
    const auto resultBytes =
        static_cast<double>(results * (partials > 1 ? kernel_.partialBytes : kernel_.outputBytes[0]));
    if (partials > 1) cycles += reductionCycles(resultBytes, partials, parts);
    // Between equal plans, the one on fewer tiles sends fewer messages.
    return {cycles + static_cast<double>(parts) / static_cast<double>(tiles_ + 1), bytes + resultBytes};
  }

  /// Every block that fits the budget is cheaper than any that does not, and among those the smaller is cheaper.
  double costOf(const Shape& block, std::uint64_t resident = 0) const {
    constexpr double prohibitive = 1e13;
    // Leaving as many partials as there were terms gets nowhere, however little memory it takes.
    const auto isSingle = [](std::int64_t size) { return size == 1; };
    const auto reducesNothing = [&](const Shape& sizes) {
      return std::all_of(sizes.begin(), sizes.begin() + kernel_.reducedLoops, isSingle);
    };
    if (reducesNothing(block) && !reducesNothing(kernel_.loops) && !kernel_.isExact)
      return std::numeric_limits<double>::infinity();
    const Estimate estimate = (*this)(block, resident);
    return estimate.bytes <= budget_ ? estimate.cycles : prohibitive * (1 + estimate.bytes / std::max(budget_, 1.0));
  }

  bool fits(const Shape& block) const { return (*this)(block).bytes <= budget_; }

  double exchangeCycles(double words) const {
    return words == 0 ? 0 : static_cast<double>(target_.sync.internalCycles + target_.exchange.latencyCycles) + words;
  }

 private:
  /// Every tile sends its partials, and some tile hears at least one from each part of the cut.
  double reductionCycles(double sentBytes, std::int64_t partials, std::int64_t parts) const {
    const double heardBytes = std::max(sentBytes * static_cast<double>(parts) / static_cast<double>(tiles_),
                                       static_cast<double>(partials * kernel_.partialBytes));
    const auto issues = static_cast<std::int64_t>(heardBytes) / target_.tile.copyBytesPerCycle;
    return exchangeCycles(std::max(sentBytes, heardBytes) / static_cast<double>(target_.exchange.bytesPerCycle)) +
           static_cast<double>(copyCost(target_, issues).total(target_));
  }

  const Target& target_;
  const Kernel& kernel_;
  std::int64_t tiles_;
  double budget_;
};

bool isPlain(const AxisAccess& axis, const Shape& loops) {
  return axis.halo == 0 && (axis.scale == 1 || axis.loop == AxisAccess::none) &&
         (axis.secondLoop == AxisAccess::none || loops[axis.secondLoop] == 1);
}

/// The layout whose blocks are the steps from one box of the operand to the next.
Layout layoutOfBoxes(const Emitter::Read& input, const Layout& grid) {
  Layout layout{input.view->shape, input.view->shape, Ints(input.view->shape.size(), 0), grid.firstTile};
  for (std::int64_t axis = 0; axis < layout.rank(); ++axis) {
    const AxisAccess& access = input.access.axes[axis];
    for (const auto& [loop, scale] :
         {std::pair(access.secondLoop, access.secondScale), std::pair(access.loop, access.scale)}) {
      if (loop == AxisAccess::none || grid.parts(loop) == 1) continue;
      layout.block[axis] = std::min(layout.shape[axis], grid.block[loop] * scale);
      layout.tileStrides[axis] = grid.tileStrides[loop];
    }
  }
  return layout;
}

/// Whether each tile of the grid reads exactly the block that it would hold under layoutOfBoxes.
bool isOneToOne(const Emitter::Read& input, const Layout& grid) {
  const auto plain = [&](const AxisAccess& axis) { return isPlain(axis, grid.shape) || axis.loop == AxisAccess::none; };
  return std::ranges::all_of(input.access.axes, plain) && layoutOfBoxes(input, grid).tiles() == grid.tiles();
}

/// Cuts each block further, along its outer axes first, so that the tensor is spread over up to `tiles` tiles and
/// each of them serves one box.
Shape refine(const Layout& boxes, std::int64_t elementBytes, std::int64_t tiles) {
  Shape block = boxes.block;
  std::int64_t spare = std::min(tiles / boxes.tiles().count, product(block) * elementBytes / minBlockBytes);
  for (std::int64_t axis = 0; axis < boxes.rank() && spare > 1; ++axis) {
    std::int64_t parts = std::min(spare, block[axis]);
    while (boxes.parts(axis) > 1 && block[axis] % parts != 0) --parts;
    block[axis] = ceilDiv(block[axis], parts);
    spare /= ceilDiv(boxes.block[axis], block[axis]);
  }
  return block;
}

}  // namespace

const KernelLowering::Plan& KernelLowering::plan(const Kernel& kernel) {
  const std::int64_t tiles = emitter.tiles().count;
  const auto [entry, isNew] = plans_.try_emplace({kernel.key, kernel.loops, tiles, kernel.memoryProportion});
  if (isNew) {
    const Estimator estimator(emitter.device.target, kernel, tiles);
    const Shape block =
        searchBlock(kernel.loops, kernel.grains, tiles, [&](const Shape& trial) { return estimator.costOf(trial); });
    entry->second = {block, estimator(block).cycles, estimator.fits(block)};
  }
  return entry->second;
}

/// The grid that runs each vertex where the input's block already is.
std::optional<Layout> KernelLowering::gridAround(const Kernel& kernel, const Emitter::Read& input) const {
  if (input.view->kind != Kind::Blocks || emitter.device[input.view->buffer].place != emitter.place()) return {};
  const Layout& layout = input.view->layout;
  Layout grid{kernel.loops, kernel.loops, Ints(kernel.loops.size(), 0), layout.firstTile};
  for (std::int64_t axis = 0; axis < layout.rank(); ++axis) {
    const AxisAccess& access = input.access.axes[axis];
    if (layout.parts(axis) == 1) continue;
    if (access.loop == AxisAccess::none || !isPlain(access, kernel.loops) || kernel.grains[access.loop] == wholeLoop)
      return {};
    grid.block[access.loop] = layout.block[axis];
    grid.tileStrides[access.loop] = layout.tileStrides[axis];
  }
  // Partials get one axis for all the reduced loops, so those must follow one another in the order of the tiles.
  std::int64_t stride = 0;
  for (std::int64_t loop = kernel.reducedLoops; loop-- > 0;) {
    if (grid.parts(loop) == 1) continue;
    if (stride != 0 && grid.tileStrides[loop] != stride) return {};
    stride = grid.tileStrides[loop] * grid.parts(loop);
  }
  return grid;
}

Layout KernelLowering::chooseGrid(const Kernel& kernel, const Layout& planned) const {
  const Estimator estimator(emitter.device.target, kernel, emitter.tiles().count);
  const auto costOf = [&](const Layout& grid) {
    std::uint64_t resident = 0;
    for (std::size_t i = 0; i < std::min<std::size_t>(kernel.inputs.size(), 64); ++i) {
      const View& view = kernel.inputs[i].view;
      const bool canBeThere = underRearrangements(view)->kind == Kind::Unlaid ||
                              (view->kind == Kind::Blocks && view->layout == layoutOfBoxes(kernel.inputs[i], grid));
      if (canBeThere && isOneToOne(kernel.inputs[i], grid)) resident |= std::uint64_t{1} << i;
    }
    // A variable that is not updated where it is has to be sent back there.
    double writeBack = 0;
    for (const std::int64_t i : kernel.expendable) {
      const View& view = kernel.inputs[i].view;
      if (view->kind != Kind::Blocks || emitter.device[view->buffer].routine || (resident >> i & 1U) != 0) continue;
      writeBack = estimator.exchangeCycles(static_cast<double>(emitter.device[view->buffer].bytes) /
                                           static_cast<double>(emitter.device.target.exchange.bytesPerCycle));
    }
    return estimator.costOf(grid.block, resident) + writeBack;
  };

  Layout best = planned;
  double lowest = costOf(best);
  for (const Emitter::Read& input : kernel.inputs) {
    const std::optional<Layout> grid = gridAround(kernel, input);
    if (!grid) continue;
    const bool sumsAlike =
        std::equal(planned.block.begin(), planned.block.begin() + kernel.reducedLoops, grid->block.begin());
    if (!kernel.isExact && !sumsAlike) continue;
    if (const double cost = costOf(*grid); cost < lowest) {
      lowest = cost;
      best = *grid;
    }
  }
  return best;
}

/// A tensor that has no layout yet gets the one that this grid fetches most cheaply.
void KernelLowering::layOutInput(const Emitter::Read& input, const Layout& grid) {
  if (underRearrangements(input.view)->kind != Kind::Unlaid) return;
  Storage& storage = emitter.storage;
  const TileRange tiles = emitter.tiles();
  const Shape& shape = input.view->shape;
  const Layout boxes = layoutOfBoxes(input, grid),
               even = storage.spread(shape, input.view->elementBytes, emitter.place());
  // What is always live must not crowd a few tiles, even if that saves an exchange.
  const bool isAlwaysLive = !emitter.device[underRearrangements(input.view)->buffer].routine;
  const std::int64_t crowded = std::max(2 * product(even.block), 8 * minBlockBytes / input.view->elementBytes);
  if (isOneToOne(input, grid) && (!isAlwaysLive || product(boxes.block) <= crowded)) {
    storage.layOut(input.view, emitter.place(), boxes);
    return;
  }
  const std::int64_t roomy =
      isAlwaysLive ? std::max(product(even.block) * 9 / 8, std::min(crowded, 1024 / input.view->elementBytes))
                   : crowded;
  const Layout refined = Layout::rowMajor(shape, refine(boxes, input.view->elementBytes, tiles.count), tiles.first);
  const bool isEvenEnough = refined.tiles().count <= tiles.count && product(refined.block) <= roomy;
  storage.layOutAnywhere(input.view, emitter.place(), isEvenEnough ? refined : even);
}

/// The first output: an expendable input's buffer if there is one that is laid out alike, or else a new one.
View KernelLowering::outputOf(const Kernel& kernel, const Layout& layout, std::vector<VertexOperand>& inputs) {
  const std::int64_t elementBytes = kernel.outputBytes[0];
  Ints candidates = kernel.expendable;
  if (kernel.updatesFirstInput && emitter.device[inputs[0].buffer].kind == traces::BufferKind::Message)
    candidates = {0};
  for (const std::int64_t i : candidates) {
    const View view = emitter.storage.current(kernel.inputs[i].view);
    const BufferId buffer = inputs[i].buffer;
    const bool isAlike = view->kind == Kind::Blocks && view->buffer == buffer && view->layout == layout &&
                         view->elementBytes == elementBytes;
    const bool isOwnCopy = kernel.updatesFirstInput && emitter.device[buffer].kind == traces::BufferKind::Message &&
                           buffersOf(view) != std::vector{buffer};
    if ((isAlike || isOwnCopy) && std::ranges::count(inputs, buffer, &VertexOperand::buffer) == 1) {
      if (isOwnCopy) emitter.device[buffer].kind = traces::BufferKind::Activation;
      if (emitter.device[buffer].routine) emitter.device[buffer].name = emitter.label;
      return blocksView(buffer, layout, elementBytes);
    }
  }
  if (!kernel.updatesFirstInput) return emitter.storage.addBlocks(emitter.label, emitter.place(), layout, elementBytes);
  View copy = emitter.copyInto(kernel.inputs[0].view, layout);
  inputs[0] = {copy->buffer, 0};
  return copy;
}

KernelResult KernelLowering::emit(const Kernel& kernel) {
  return emit(kernel, Layout::rowMajor(kernel.loops, plan(kernel).block, emitter.tiles().first));
}

KernelResult KernelLowering::emit(const Kernel& given, const Layout& otherwise) {
  Kernel kernel = given;
  for (Emitter::Read& input : kernel.inputs) {
    input.view = emitter.storage.withConstantsAt(input.view, emitter.place());
    const BufferId buffer = underRearrangements(input.view)->buffer;
    if (!kernel.laysOutResidents && buffer && !emitter.device[buffer].routine)
      input.view = emitter.storage.settle(input.view, emitter.place());
  }
  const Layout grid = chooseGrid(kernel, otherwise);
  for (const Emitter::Read& input : kernel.inputs) layOutInput(input, grid);
  ComputeSet set{
      .vertex = kernel.vertex, .grid = grid, .inputs = emitter.fetch(kernel.inputs, grid), .taps = kernel.taps};

  const auto kept = [&](const Ints& byLoop) { return Ints(byLoop.begin() + kernel.reducedLoops, byLoop.end()); };
  Layout layout{kept(grid.shape), kept(grid.block), kept(grid.tileStrides), grid.firstTile};
  const std::int64_t partials = grid.tiles().count / layout.tiles().count;
  KernelResult result{.isPartial = partials > 1};
  if (result.isPartial) {
    std::int64_t stride = 0;
    for (const std::int64_t loop : range(kernel.reducedLoops))
      stride = grid.parts(loop) > 1 ? grid.tileStrides[loop] : stride;
    layout.shape.insert(layout.shape.begin(), partials);
    layout.block.insert(layout.block.begin(), 1);
    layout.tileStrides.insert(layout.tileStrides.begin(), stride);
    set.vertex = kernel.partialVertex;
    result.outputs = {
        emitter.storage.addBlocks(emitter.label + " (partials)", emitter.place(), layout, kernel.partialBytes)};
  } else {
    result.outputs = {outputOf(kernel, layout, set.inputs)};
    for (std::size_t i = 1; i < kernel.outputBytes.size(); ++i) {
      result.outputs.push_back(
          emitter.storage.addBlocks(emitter.label, emitter.place(), layout, kernel.outputBytes[i]));
    }
  }
  for (const View& output : result.outputs) set.outputs.push_back(output->buffer);
  const std::string name = set.vertex->name();
  emitter.append({.action = std::move(set), .places = {emitter.place()}}, name);
  return result;
}

}  // namespace tilestep::emu
