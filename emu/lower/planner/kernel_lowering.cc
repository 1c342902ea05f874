#include "emu/lower/planner/kernel_lowering.h"

#include <algorithm>

#include "emu/lower/planner/block_search.h"
#include "emu/lower/planner/estimator.h"

namespace tilestep::emu {
namespace {

using Kind = ViewNode::Kind;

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

/// Where the vertices of a grid leave their results. Partials have a leading axis for all the reduced loops.
Layout layoutOfResults(const Layout& grid, std::int64_t reducedLoops) {
  const auto kept = [&](const Ints& byLoop) { return Ints(byLoop.begin() + reducedLoops, byLoop.end()); };
  Layout layout{kept(grid.shape), kept(grid.block), kept(grid.tileStrides), grid.firstTile};
  const std::int64_t partials = grid.tiles().count / layout.tiles().count;
  if (partials == 1) return layout;
  std::int64_t stride = 0;
  for (const std::int64_t loop : range(reducedLoops)) stride = grid.parts(loop) > 1 ? grid.tileStrides[loop] : stride;
  layout.shape.insert(layout.shape.begin(), partials);
  layout.block.insert(layout.block.begin(), 1);
  layout.tileStrides.insert(layout.tileStrides.begin(), stride);
  return layout;
}

}  // namespace

void KernelLowering::beginOp(const Op& op, double memoryProportion) {
  op_ = &op;
  memoryProportion_ = memoryProportion;
}

Budget KernelLowering::budget() const {
  const Bytes all = emitter.device.target.tile.memoryBytes;
  return {rooms_.of(op_).value_or(all), Bytes{static_cast<std::int64_t>(memoryProportion_ * all.real())}};
}

const Plan& KernelLowering::fastest(const Kernel& kernel) {
  return search_.within(kernel, emitter.tiles().count, {emitter.device.target.tile.memoryBytes, budget().cap});
}

Plan KernelLowering::fitted(const Kernel& kernel, const Plan& preferred) {
  if (!rooms_.of(op_)) return preferred;
  const std::int64_t tiles = emitter.tiles().count;
  if (preferred.turn != kernel.loops) return search_.within(kernel, tiles, budget());

  // Operands that are in place already take no more room.
  const Kernel now = withBuffers(kernel);
  const Layout grid = chooseGrid(now, preferred.block);
  Plan asItIs =
      Estimator(emitter.device.target, now, tiles, budget(), now.loops).planOf(grid.block, residentsOf(now, grid));
  asItIs.block = preferred.block;
  if (asItIs.fits) return asItIs;
  const Plan& smaller = search_.within(kernel, tiles, budget());
  return smaller.fits || smaller.bytes < asItIs.bytes ? smaller : asItIs;
}

std::int64_t KernelLowering::mostOnATile(const View& view) const {
  const Layout even = emitter.storage.spread(view->shape, view->elementBytes, emitter.place());
  return std::max(2 * product(even.block), (1_KiB).count() / view->elementBytes);
}

std::vector<bool> KernelLowering::residentsOf(const Kernel& kernel, const Layout& grid) const {
  std::vector<bool> resident;
  for (const Emitter::Read& input : kernel.inputs) {
    const View& view = input.view;
    const View leaf = underRearrangements(view);
    const Layout boxes = layoutOfBoxes(input, grid);
    bool canBeThere = view->kind == Kind::Blocks && view->layout == boxes;
    if (leaf->kind == Kind::Unlaid) {
      // A weight is never piled on a few tiles, so a grid of those few would have to fetch all of it.
      canBeThere = !emitter.device[leaf->buffer].isAlwaysLive() || product(boxes.block) <= mostOnATile(view);
    }
    resident.push_back(canBeThere && isOneToOne(input, grid));
  }
  return resident;
}

/// The grid that runs each vertex where the input's block already is.
std::optional<Layout> KernelLowering::gridAround(const Kernel& kernel, const Emitter::Read& input) const {
  if (input.view->kind != Kind::Blocks || emitter.device[input.view->buffer].place != emitter.place()) return {};
  const Layout& layout = input.view->layout;
  Layout grid{kernel.loops, kernel.loops, Ints(kernel.loops.size(), 0), layout.firstTile};
  for (std::int64_t axis = 0; axis < layout.rank(); ++axis) {
    const AxisAccess& access = input.access.axes[axis];
    if (layout.parts(axis) == 1) continue;
    if (access.loop == AxisAccess::none || !isPlain(access, kernel.loops) || kernel.grains[access.loop] == wholeLoop) {
      return {};
    }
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

Layout KernelLowering::chooseGrid(const Kernel& kernel, const Shape& block) const {
  const Storage& storage = emitter.storage;
  const Shape aligned = search_.aligned(kernel, emitter.tiles().count, budget(), block);
  const Layout planned =
      storage.uncrowded(emitter.place(), Layout::rowMajor(kernel.loops, aligned, emitter.tiles().first));
  const Estimator estimator(emitter.device.target, kernel, emitter.tiles().count, budget(), kernel.loops);
  const auto costOf = [&](const Layout& grid) {
    const std::vector<bool> resident = residentsOf(kernel, grid);
    // A variable that is not updated where it is has to be sent back there.
    double writeBack = 0;
    for (const std::int64_t i : kernel.expendable) {
      const View& view = kernel.inputs[i].view;
      if (view->kind != Kind::Blocks || !emitter.device[view->buffer].isAlwaysLive() || resident[i]) continue;
      writeBack = estimator.exchangeCycles(emitter.device[view->buffer].bytes.real() /
                                           emitter.device.target.exchange.bytesPerCycle.real());
    }
    return estimator.costOf(grid.block, resident) + writeBack;
  };

  Layout best = planned;
  double lowest = costOf(best);
  for (std::size_t i = 0; i < kernel.inputs.size(); ++i) {
    const std::optional<Layout> grid = gridAround(kernel, kernel.inputs[i]);
    const bool addsToPile = std::ranges::count(kernel.expendable, i) == 0;
    if (!grid || (addsToPile && storage.isCrowded(emitter.place(), grid->tiles()))) continue;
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
  // What is always live must not crowd a few tiles, even if that saves an exchange. When memory is short, nothing may.
  const bool isAlwaysLive = emitter.device[underRearrangements(input.view)->buffer].isAlwaysLive();
  const std::int64_t share = product(even.block), kibibyte = (1_KiB).count() / input.view->elementBytes;
  std::int64_t crowded = mostOnATile(input.view);
  std::int64_t roomy = isAlwaysLive ? std::max(share * 9 / 8, kibibyte) : crowded;
  if (storage.prefersEvenLayouts) crowded = roomy = std::max(share * 33 / 32, kibibyte / 4);
  if (isOneToOne(input, grid) && (product(boxes.block) <= crowded || (!isAlwaysLive && !storage.prefersEvenLayouts))) {
    storage.layOut(input.view, emitter.place(), boxes);
    return;
  }
  const Layout refined = Layout::rowMajor(shape, refine(boxes, input.view->elementBytes, tiles.count), tiles.first);
  const bool isEvenEnough = refined.tiles().count <= tiles.count && product(refined.block) <= roomy;
  storage.layOutAnywhere(input.view, emitter.place(), isEvenEnough ? refined : even);
}

/// The first output: an expendable input's buffer if there is one that is laid out alike, or else a new one.
View KernelLowering::outputOf(const Kernel& kernel, const Layout& layout, std::vector<VertexOperand>& inputs) {
  const std::int64_t elementBytes = kernel.outputBytes[0];
  Ints candidates = kernel.expendable;
  if (kernel.updatesFirstInput && emitter.device[inputs[0].buffer].kind == traces::BufferKind::Message) {
    candidates = {0};
  }
  for (const std::int64_t i : candidates) {
    const View view = emitter.storage.current(kernel.inputs[i].view);
    const BufferId buffer = inputs[i].buffer;
    const bool isAlike = view->kind == Kind::Blocks && view->buffer == buffer && view->layout == layout &&
                         view->elementBytes == elementBytes;
    const bool isOwnCopy = kernel.updatesFirstInput && emitter.device[buffer].kind == traces::BufferKind::Message &&
                           buffersOf(view) != std::vector{buffer};
    if ((isAlike || isOwnCopy) && std::ranges::count(inputs, buffer, &VertexOperand::buffer) == 1) {
      if (isOwnCopy) emitter.device[buffer].kind = traces::BufferKind::Activation;
      if (!emitter.device[buffer].isAlwaysLive()) emitter.device[buffer].name = emitter.label;
      return blocksView(buffer, layout, elementBytes);
    }
  }
  if (!kernel.updatesFirstInput) return emitter.storage.addBlocks(emitter.label, emitter.place(), layout, elementBytes);
  View copy = emitter.copyInto(kernel.inputs[0].view, layout);
  inputs[0] = {copy->buffer};
  return copy;
}

Kernel KernelLowering::withBuffers(Kernel kernel) {
  for (Emitter::Read& input : kernel.inputs) {
    input.view = emitter.storage.withConstantsAt(input.view, emitter.place());
    const BufferId buffer = underRearrangements(input.view)->buffer;
    if (!kernel.laysOutResidents && buffer && emitter.device[buffer].isAlwaysLive()) {
      input.view = emitter.storage.settle(input.view, emitter.place());
    }
  }
  return kernel;
}

KernelResult KernelLowering::emit(const Kernel& given, const Plan& plan) {
  const Kernel kernel = withBuffers(given);
  if (plan.turn == kernel.loops) return emitTurn(kernel, plan.block);
  return {emitTurns(kernel, plan, {Ints(kernel.loops.size(), 0), kernel.loops}, kernel.reducedLoops),
          std::vector<View>(kernel.inputs.size())};
}

KernelResult KernelLowering::emitTurn(Kernel kernel, const Shape& block, const Ints& origin, bool isFinal) {
  // An earlier turn may have laid an operand out.
  for (Emitter::Read& input : kernel.inputs) input.view = emitter.storage.current(input.view);
  const StepId firstStep{std::ssize(emitter.device.steps)};
  const Layout grid = chooseGrid(kernel, block);
  for (const Emitter::Read& input : kernel.inputs) layOutInput(input, grid);
  ComputeSet set{.vertex = kernel.vertex,
                 .grid = grid,
                 .inputs = emitter.fetch(kernel.inputs, grid),
                 .taps = kernel.taps,
                 .origin = origin};
  KernelResult result;
  for (std::size_t i = 0; i < kernel.inputs.size(); ++i) {
    const Emitter::Read& input = kernel.inputs[i];
    const BufferId buffer = set.inputs[i].buffer;
    const bool isCopy = isOneToOne(input, grid) && std::ranges::count(buffersOf(input.view), buffer) == 0;
    result.fetched.push_back(isCopy ? blocksView(buffer, layoutOfBoxes(input, grid), input.view->elementBytes)
                                    : nullptr);
  }

  const Layout layout = layoutOfResults(grid, kernel.reducedLoops);
  const bool isCut = layout.rank() > grid.rank() - kernel.reducedLoops;
  if (isCut || !isFinal) {
    set.vertex = kernel.partialVertex;
    result.outputs = {emitter.storage.addBlocks(emitter.label + " (partials)", emitter.place(), layout,
                                                kernel.combination.partialBytes)};
    emitter.device[result.outputs[0]->buffer].tensorBytes = {};
  } else {
    result.outputs = {outputOf(kernel, layout, set.inputs)};
    for (std::size_t i = 1; i < kernel.outputBytes.size(); ++i) {
      result.outputs.push_back(
          emitter.storage.addBlocks(emitter.label, emitter.place(), layout, kernel.outputBytes[i]));
    }
  }
  for (const View& output : result.outputs) set.outputs.push_back(output->buffer);
  const std::string name = set.vertex->name();
  const StepId lastStep = emitter.append({.action = std::move(set), .places = {emitter.place()}}, name);
  rooms_.record(op_, firstStep, {lastStep.index + 1});
  if (isCut) result.outputs = emit(kernel.combination.kernelOver(result.outputs[0], isFinal)).outputs;
  return result;
}

}  // namespace tilestep::emu
