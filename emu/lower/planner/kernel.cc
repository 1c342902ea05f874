#include "emu/lower/planner/kernel.h"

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

}  // namespace

const KernelLowering::Plan& KernelLowering::plan(const Kernel& kernel) {
  const std::int64_t tiles = emitter.tiles().count;
  const auto [entry, isNew] = plans_.try_emplace({kernel.key, kernel.loops, tiles, kernel.memoryProportion});
  if (isNew) {
    const Estimator estimator(emitter.device.target, kernel, tiles);
    const Shape block =
        searchBlock(kernel.loops, kernel.grains, tiles, [&](const Shape& trial) { return estimator.costOf(trial); });
    entry->second = estimator.planOf(block);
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

Layout KernelLowering::chooseGrid(const Kernel& kernel, const Layout& planned) const {
  const Estimator estimator(emitter.device.target, kernel, emitter.tiles().count);
  const auto costOf = [&](const Layout& grid) {
    std::vector<bool> resident;
    for (const Emitter::Read& input : kernel.inputs) {
      const View& view = input.view;
      const bool canBeThere = underRearrangements(view)->kind == Kind::Unlaid ||
                              (view->kind == Kind::Blocks && view->layout == layoutOfBoxes(input, grid));
      resident.push_back(canBeThere && isOneToOne(input, grid));
    }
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
  const bool isAlwaysLive = emitter.device[underRearrangements(input.view)->buffer].isAlwaysLive();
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

KernelResult KernelLowering::emit(const Kernel& kernel) {
  return emit(kernel, Layout::rowMajor(kernel.loops, plan(kernel).block, emitter.tiles().first));
}

KernelResult KernelLowering::emit(const Kernel& given, const Layout& otherwise) {
  Kernel kernel = given;
  for (Emitter::Read& input : kernel.inputs) {
    input.view = emitter.storage.withConstantsAt(input.view, emitter.place());
    const BufferId buffer = underRearrangements(input.view)->buffer;
    if (!kernel.laysOutResidents && buffer && emitter.device[buffer].isAlwaysLive()) {
      input.view = emitter.storage.settle(input.view, emitter.place());
    }
  }
  const Layout grid = chooseGrid(kernel, otherwise);
  for (const Emitter::Read& input : kernel.inputs) layOutInput(input, grid);
  ComputeSet set{
      .vertex = kernel.vertex, .grid = grid, .inputs = emitter.fetch(kernel.inputs, grid), .taps = kernel.taps};

  const auto kept = [&](const Ints& byLoop) { return Ints(byLoop.begin() + kernel.reducedLoops, byLoop.end()); };
  Layout layout{kept(grid.shape), kept(grid.block), kept(grid.tileStrides), grid.firstTile};
  const std::int64_t partials = grid.tiles().count / layout.tiles().count;
  KernelResult result{.isPartial = partials > 1};
  for (std::size_t i = 0; i < kernel.inputs.size(); ++i) {
    const Emitter::Read& input = kernel.inputs[i];
    const BufferId buffer = set.inputs[i].buffer;
    const bool isCopy = isOneToOne(input, grid) && std::ranges::count(buffersOf(input.view), buffer) == 0;
    result.fetched.push_back(isCopy ? blocksView(buffer, layoutOfBoxes(input, grid), input.view->elementBytes)
                                    : nullptr);
  }
  if (result.isPartial) {
    std::int64_t stride = 0;
    for (const std::int64_t loop : range(kernel.reducedLoops)) {
      stride = grid.parts(loop) > 1 ? grid.tileStrides[loop] : stride;
    }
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
