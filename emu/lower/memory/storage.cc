#include "emu/lower/memory/storage.h"

#include <algorithm>
#include <numeric>

#include "emu/lower/planner/block_search.h"
#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

using Kind = ViewNode::Kind;

/// Small tensors start on the first tiles, which are the nearest, until they have piled this high there.
constexpr Bytes highestPile = 8_KiB;
constexpr Bytes largestSmallBlock = 2_KiB;

bool isRowMajorRun(const Shape& shape, const Shape& block) {
  std::size_t axis = 0;
  while (axis < shape.size() && block[axis] == 1) ++axis;
  return axis == shape.size() || std::equal(block.begin() + axis + 1, block.end(), shape.begin() + axis + 1);
}

/// The shortest run of the row-major order that cuts `shape` into at most `tiles` blocks of `least` elements or more.
Shape shortestRun(const Shape& shape, std::int64_t tiles, std::int64_t least) {
  Shape block = shape;
  std::int64_t inner = product(shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    inner /= shape[axis];
    block[axis] = std::min(shape[axis], std::max(ceilDiv(shape[axis], tiles), ceilDiv(least, inner)));
    if (block[axis] > 1) break;
    tiles /= shape[axis];
  }
  return block;
}

}  // namespace

BufferId Storage::addBuffer(std::string name, traces::BufferKind kind, Place place, TileRange tiles, Bytes bytes) {
  const bool isAlwaysLive = kind == traces::BufferKind::Variable || kind == traces::BufferKind::Constant;
  device_.buffers.push_back({std::move(name), kind, operation, isAlwaysLive ? StepId{} : routine, place, tiles, bytes});
  return {std::ssize(device_.buffers) - 1};
}

View Storage::addBlocks(std::string name, Place place, Layout layout, std::int64_t elementBytes) {
  const BufferId buffer = addBuffer(std::move(name), traces::BufferKind::Activation, place, layout.tiles(),
                                    Bytes{product(layout.block) * elementBytes});
  device_[buffer].tensorBytes = Bytes{product(layout.shape) * elementBytes};
  return blocksView(buffer, std::move(layout), elementBytes);
}

View Storage::addUnlaid(std::string name, traces::BufferKind kind, std::optional<Place> place, Shape shape,
                        std::int64_t elementBytes) {
  if (product(shape) == 0) return constantView(Tensor::zeros({DType::UInt8, {}}), std::move(shape));
  const BufferId buffer = addBuffer(std::move(name), kind, place.value_or(Place{}), {}, 0_bytes);
  device_[buffer].tensorBytes = Bytes{product(shape) * elementBytes};
  slots_[buffer].place = place;
  return unlaidView(buffer, std::move(shape), elementBytes);
}

View Storage::addConstant(std::string name, Place place, const Shape& shape, std::vector<Tensor> byReplica) {
  View view = addUnlaid(std::move(name), traces::BufferKind::Constant, place, shape, bytesOf(byReplica[0].dtype()));
  constants_.emplace_back(view, std::move(byReplica));
  return view;
}

View Storage::current(const View& view) const {
  return mapLeaves(view, [&](const View& leaf) {
    return leaf->kind == Kind::Unlaid && slots_.at(leaf->buffer).contents ? slots_.at(leaf->buffer).contents : leaf;
  });
}

View Storage::withConstantsAt(const View& view, Place place) {
  return current(mapLeaves(view, [&](const View& leaf) {
    if (leaf->kind != Kind::Constant) return leaf;
    View& buffer = constantBuffers_[{leaf->value.identity(), leaf->shape, place}];
    if (!buffer) buffer = addConstant(leaf->name.empty() ? "constant" : leaf->name, place, leaf->shape, {leaf->value});
    return buffer;
  }));
}

View Storage::settle(const View& view, Place consumer) {
  return mapLeaves(withConstantsAt(view, consumer), [&](const View& leaf) {
    if (leaf->kind != Kind::Unlaid) return leaf;
    const Place place = slots_.at(leaf->buffer).place.value_or(consumer);
    layOutAnywhere(leaf, place, spread(leaf->shape, leaf->elementBytes, place));
    return current(leaf);
  });
}

bool Storage::layOut(const View& view, Place consumer, Layout layout) {
  const View leaf = underRearrangements(view);
  if (leaf->kind != Kind::Unlaid) return false;
  Slot& slot = slots_.at(leaf->buffer);
  if (slot.contents || slot.place.value_or(consumer).tileSet != consumer.tileSet) return false;

  Buffer& buffer = device_[leaf->buffer];
  buffer.place = slot.place.value_or(consumer);
  buffer.tiles = layout.tiles();
  buffer.bytes = Bytes{product(layout.block) * view->elementBytes};
  const View blocks = blocksView(leaf->buffer, std::move(layout), view->elementBytes);
  slot = {buffer.place, view, blocks, undoRearrangements(view, blocks)};
  if (isHeld(leaf->buffer)) pile(leaf->buffer, 1);
  return true;
}

bool Storage::layOutAnywhere(const View& view, Place consumer, Layout layout) {
  // Small tensors that are always live take turns at the tiles, or the first few would hold them all.
  const View leaf = underRearrangements(view);
  if (leaf->kind != Kind::Unlaid || !device_[leaf->buffer].isAlwaysLive()) {
    return layOut(view, consumer, uncrowded(consumer, std::move(layout)));
  }
  const TileRange all = device_.tilesOf(consumer.tileSet);
  const std::int64_t count = layout.tiles().count;
  std::int64_t& next = nextFreeTile_[consumer];
  const std::int64_t first = next + count <= all.count ? next : 0;
  layout.firstTile = all.first + first;
  if (!layOut(view, consumer, std::move(layout))) return false;
  if (2 * count <= all.count) next = first + count;
  return true;
}

View Storage::asStoredIn(const View& unlaid, const View& value) const {
  return mapLeaves(slots_.at(unlaid->buffer).storedAs, [&](const View&) { return value; });
}

const View& Storage::blocksOf(BufferId unlaid) const { return slots_.at(unlaid).blocks; }

std::optional<Place> Storage::placeOf(const View& view) const {
  for (const BufferId buffer : buffersOf(view)) {
    if (const std::optional<Place> place = placeOf(buffer)) return place;
  }
  return {};
}

std::optional<Place> Storage::placeOf(BufferId buffer) const {
  const auto slot = slots_.find(buffer);
  return slot == slots_.end() ? device_[buffer].place : slot->second.place;
}

double Storage::toleranceFor(Bytes evenShare) const {
  // A kibibyte more takes about as long to work through as a barrier does to pass.
  return prefersEvenLayouts ? 1.02 : std::clamp(1 + (1_KiB).real() / evenShare.real(), 1.03, 1.2);
}

void Storage::hold(const View& view) {
  for (const BufferId buffer : buffersOf(view)) {
    if (holders_[buffer]++ == 0) pile(buffer, 1);
  }
}

void Storage::release(const View& view) {
  for (const BufferId buffer : buffersOf(view)) {
    if (--holders_[buffer] > 0) continue;
    holders_.erase(buffer);
    pile(buffer, -1);
  }
}

bool Storage::areFew(Place place, TileRange tiles) const {
  return 4 * tiles.count <= device_.tilesOf(place.tileSet).count;
}

void Storage::pile(BufferId id, int sign) {
  const Buffer& buffer = device_[id];
  if (buffer.isAlwaysLive() || buffer.bytes > largestSmallBlock || !areFew(buffer.place, buffer.tiles)) return;
  std::vector<Bytes>& piles = piles_.try_emplace(buffer.place, device_.target.tile.count).first->second;
  for (Bytes& bytes : std::span(piles).subspan(buffer.tiles.first, buffer.tiles.count)) {
    bytes += sign * buffer.footprint();
  }
}

bool Storage::isCrowded(Place place, TileRange tiles) const {
  const auto piles = piles_.find(place);
  if (piles == piles_.end() || !areFew(place, tiles)) return false;
  // Once every tile has a pile, all may grow by as much again.
  const TileRange all = device_.tilesOf(place.tileSet);
  const auto on = [&](TileRange some) { return std::span(piles->second).subspan(some.first, some.count); };
  const Bytes highest = std::ranges::max(on(tiles));
  if (highest < highestPile) return false;
  return highest >= highestPile + std::reduce(on(all).begin(), on(all).end()) / all.count;
}

Layout Storage::uncrowded(Place place, Layout layout) const {
  TileRange tiles = layout.tiles();
  if (!isCrowded(place, tiles)) return layout;
  const TileRange all = device_.tilesOf(place.tileSet);
  // Pairs of tiles stay pairs.
  for (tiles.first = all.first; tiles.end() <= all.end();
       tiles.first += roundUp(tiles.count, std::min<std::int64_t>(tiles.count, 2))) {
    if (isCrowded(place, tiles)) continue;
    layout.firstTile = tiles.first;
    break;
  }
  return layout;
}

Layout Storage::spread(const Shape& shape, std::int64_t elementBytes, Place place) {
  const TileRange tiles = device_.tilesOf(place.tileSet);
  const auto [entry, isNew] = spreadBlocks_.try_emplace({shape, elementBytes, tiles.count});
  if (isNew) {
    const std::int64_t least = minBlockBytes / elementBytes;
    const std::int64_t share = ceilDiv(product(shape), tiles.count);
    // Blocks that are runs of the row-major order survive reshapes, and keep rows whole.
    const double tolerance = toleranceFor(Bytes{share * elementBytes});
    const auto costOf = [&](const Shape& block) {
      const std::int64_t elements = product(block);
      // Below the least size, larger is better: it takes fewer tiles.
      const double size = elements >= least ? static_cast<double>(elements) : static_cast<double>(2 * least - elements);
      return isRowMajorRun(shape, block) ? size : size * tolerance;
    };
    const Shape run = shortestRun(shape, tiles.count, least);
    const bool isEvenEnough =
        product(run) <= std::max(2 * least, static_cast<std::int64_t>(static_cast<double>(share) * tolerance));
    const Shape found = isEvenEnough ? run : searchBlock(shape, Ints(shape.size(), 1), tiles.count, costOf);
    entry->second = costOf(found) < costOf(run) ? found : run;
  }
  return Layout::rowMajor(shape, entry->second, tiles.first);
}

}  // namespace tilestep::emu
