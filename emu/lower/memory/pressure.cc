#include "emu/lower/memory/pressure.h"

#include <algorithm>
#include <span>

namespace tilestep::emu {
namespace {

/// Bytes on each tile of one group.
class TileLoads {
 public:
  explicit TileLoads(TileRange tiles) : first_(tiles.first), bytes_(tiles.count) {}

  void add(TileRange tiles, Bytes each) {
    for (Bytes& bytes : std::span(bytes_).subspan(tiles.first - first_, tiles.count)) bytes += each;
  }
  Bytes most() const { return std::ranges::max(bytes_); }

 private:
  std::int64_t first_;
  std::vector<Bytes> bytes_;
};

void measureFixed(const DeviceProgram& device, Place place, const std::vector<const Buffer*>& buffers,
                  GroupPressure& group) {
  const TileRange tiles = device.tilesOf(place.tileSet);
  TileLoads fixed(tiles);
  for (const Buffer* const buffer : buffers) {
    if (!buffer->isAlwaysLive()) continue;
    fixed.add(buffer->tiles, buffer->footprint());
    group.weights += buffer->tensorBytes;
  }
  group.unevenness = fixed.most() - group.weights / tiles.count;

  for (const CodeSegment& segment : device.code) {
    if (segment.ipu != place.ipu) continue;
    if (segment.kind == traces::BufferKind::Stack) group.leastCode = segment.byTile[tiles.first];
    for (std::int64_t tile = tiles.first; tile < tiles.end(); ++tile) {
      fixed.add({tile, 1}, segment.byTile[tile]);
      group.code += segment.byTile[tile];
    }
  }
  group.fixed = fixed.most();
}

void measureSteps(const DeviceProgram& device, Place place, std::vector<const Buffer*> born, MemoryPressure& pressure) {
  std::erase_if(born, [](const Buffer* buffer) { return buffer->isAlwaysLive() || buffer->firstLive < 0; });
  std::vector<const Buffer*> dying = born;
  std::ranges::sort(born, {}, &Buffer::firstLive);
  std::ranges::sort(dying, {}, &Buffer::lastLive);

  GroupPressure& group = pressure.groups[place];
  TileLoads live(device.tilesOf(place.tileSet)), carried = live;
  Bytes activations;
  const auto count = [&](const Buffer& buffer, int sign) {
    live.add(buffer.tiles, sign * buffer.footprint());
    if (buffer.tensorBytes > 0_bytes) carried.add(buffer.tiles, sign * buffer.footprint());
    activations += sign * buffer.tensorBytes;
  };
  auto birth = born.begin(), death = dying.begin();
  for (std::int64_t position = 0; position < std::ssize(device.order); ++position) {
    const std::vector<Place>& places = device[device.order[position]].places;
    const bool hasBirths = birth != born.end() && (*birth)->firstLive == position;
    if (!hasBirths && places[0] != place) continue;
    for (; death != dying.end() && (*death)->lastLive < position; ++death) count(**death, -1);
    const Bytes before = live.most();
    for (; birth != born.end() && (*birth)->firstLive == position; ++birth) count(**birth, 1);
    const Bytes during = live.most();
    if (places[0] == place) pressure.steps[device.order[position].index] = {before, during};
    group.mostLive = std::max(group.mostLive, during);
    group.mostCarried = std::max(group.mostCarried, carried.most());
    group.activations = std::max(group.activations, activations);
  }
}

}  // namespace

MemoryPressure pressureOf(const DeviceProgram& device) {
  std::map<Place, std::vector<const Buffer*>> buffers;
  for (const Buffer& buffer : device.buffers) {
    if (buffer.tiles.count > 0) buffers[buffer.place].push_back(&buffer);
  }
  MemoryPressure pressure{.steps = std::vector<StepPressure>(device.steps.size())};
  for (const std::int64_t index : range(2 * device.ipusPerReplica)) {
    const Place place = placeOfGroup(index);
    const TileRange tiles = device.tilesOf(place.tileSet);
    if (tiles.count == 0) continue;
    const Ints& needed = device.description.memory[place.ipu].includingGaps;
    pressure.groups[place] = {.tiles = tiles.count,
                              .needed = Bytes{std::ranges::max(std::span(needed).subspan(tiles.first, tiles.count))}};
    measureFixed(device, place, buffers[place], pressure.groups[place]);
    measureSteps(device, place, buffers[place], pressure);
  }
  return pressure;
}

}  // namespace tilestep::emu
