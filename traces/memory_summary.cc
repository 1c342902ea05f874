#include "traces/memory_summary.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilestep::traces {
namespace {

constexpr std::size_t listedTensors = 5;

std::int64_t figureOn(const TileTable& table, std::int64_t tile) {
  const std::int64_t index = tile - table.firstTile;
  return index >= 0 && index < std::ssize(table.values) ? table.values[index] : 0;
}

MemoryPeak peakOf(const StaticProgram& program, std::int64_t ipu, std::int64_t tile) {
  const auto bytesOf = [&](const Buffer& buffer) {
    return buffer.ipu == ipu ? figureOn(program.tables[buffer.bytesByTile], tile) : 0;
  };
  std::vector<std::int64_t> live(program.liveness.size() + 1);
  for (const Buffer& buffer : program.buffers) {
    for (const auto& [start, end] : buffer.live) {
      live[start] += bytesOf(buffer);
      live[end] -= bytesOf(buffer);
    }
  }
  std::partial_sum(live.begin(), live.end(), live.begin());

  MemoryPeak peak{.position = std::ranges::max_element(live) - live.begin()};
  if (peak.position < std::ssize(program.liveness)) peak.step = program.steps[program.liveness[peak.position]].name;
  const auto holdsPeak = [&](const auto& span) { return span.first <= peak.position && peak.position < span.second; };
  for (const Buffer& buffer : program.buffers) {
    const std::int64_t bytes = bytesOf(buffer);
    if (bytes == 0 || (!buffer.live.empty() && std::ranges::none_of(buffer.live, holdsPeak))) continue;
    const bool isTensor = buffer.kind <= BufferKind::Message;
    (isTensor ? peak.tensorBytes : peak.codeBytes) += bytes;
    if (isTensor) peak.largest.push_back({buffer.name, bytes});
  }
  std::ranges::stable_sort(peak.largest, std::greater(), &MemoryPeak::Tensor::bytes);
  peak.largest.resize(std::min(peak.largest.size(), listedTensors));

  const IpuMemory& memory = program.memory[ipu];
  const std::int64_t seen = peak.tensorBytes + peak.codeBytes, most = std::max(memory.excludingGaps[tile], seen);
  peak.laterCallBytes = most - seen;
  peak.gapBytes = std::max<std::int64_t>(memory.includingGaps[tile] - most, 0);
  return peak;
}

}  // namespace

MemorySummary summariseMemory(const StaticProgram& program) {
  MemorySummary summary;
  double total = 0;
  double tiles = 0;
  for (std::int64_t ipu = 0; ipu < std::ssize(program.memory); ++ipu) {
    const std::vector<std::int64_t>& bytes = program.memory[ipu].includingGaps;
    for (std::int64_t tile = 0; tile < std::ssize(bytes); ++tile) {
      total += bytes[tile];
      ++tiles;
      if (bytes[tile] > program.machine.bytesPerTile) ++summary.tilesOverCapacity;
      if (bytes[tile] <= summary.maxTileBytes) continue;
      summary.maxTileBytes = bytes[tile];
      summary.fullestIpu = ipu;
      summary.fullestTile = tile;
    }
  }
  if (tiles > 0) summary.meanTileBytes = std::llround(total / tiles);
  if (tiles > 0) summary.peak = peakOf(program, summary.fullestIpu, summary.fullestTile);
  for (const OffChipBuffer& buffer : program.offChip) summary.offChipBytes += buffer.bytes;
  return summary;
}

}  // namespace tilestep::traces
