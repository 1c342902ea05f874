// Tells the user where a program outgrows tile memory.

#include <algorithm>

#include "emu/lower/lower.h"
#include "ir/base/error.h"

namespace tilestep::emu {

void checkFits(const DeviceProgram& device) {
  std::int64_t ipu = 0, tile = 0, needed = 0;
  for (const std::int64_t candidate : range(device.ipusPerReplica)) {
    const Ints& bytes = device.description.memory[candidate].includingGaps;
    if (const auto fullest = std::ranges::max_element(bytes); *fullest > needed) {
      std::tie(ipu, tile, needed) = std::tuple(candidate, fullest - bytes.begin(), *fullest);
    }
  }
  if (Bytes{needed} <= device.target.tile.memoryBytes) return;

  std::vector<const Buffer*> buffers;
  for (const Buffer& buffer : device.buffers) {
    if (buffer.place.ipu == ipu && buffer.tiles.contains(tile) && (buffer.isAlwaysLive() || buffer.firstLive >= 0)) {
      buffers.push_back(&buffer);
    }
  }
  const auto highest =
      std::ranges::max_element(buffers, {}, [](const Buffer* buffer) { return buffer->address + buffer->bytes; });
  const std::int64_t position = highest == buffers.end() ? -1 : (*highest)->firstLive;
  std::erase_if(buffers, [&](const Buffer* buffer) {
    return !buffer->isAlwaysLive() && (buffer->firstLive > position || buffer->lastLive < position);
  });
  std::ranges::stable_sort(buffers, std::greater(), &Buffer::bytes);

  constexpr std::size_t listed = 5;
  std::string largest;
  for (const Buffer* const buffer : std::span(buffers).first(std::min(listed, buffers.size()))) {
    largest += fmt::format("\n  {:>10} bytes  {}", buffer->bytes, buffer->name);
  }
  const bool isAtStep = position >= 0 && position < std::ssize(device.order);
  throw OutOfMemory(
      "the program does not fit: tile {} of IPU {} needs {} bytes and has {}, {}.\nBeside {} bytes for code, the "
      "largest tensors live on it are:{}\n"
      "Use more tiles or IPUs, smaller batches, or float16.",
      tile, ipu, needed, device.target.tile.memoryBytes,
      isAtStep ? fmt::format("at the step '{}'", device[device.order[position]].name) : "before any step runs",
      device.target.tile.reservedBytes, largest);
}

}  // namespace tilestep::emu
