// Tells the user where a program outgrows tile memory, by how much, and what would help.

#include <algorithm>

#include "emu/device/remote_map.h"
#include "emu/lower/lower.h"
#include "emu/lower/memory/pressure.h"
#include "ir/base/error.h"
#include "traces/memory_summary.h"

namespace tilestep::emu {
namespace {

class Refusal {
 public:
  Refusal(const DeviceProgram& device, FullestTile fullest)
      : device_(device),
        fullest_(fullest),
        capacity_(device.target.tile.memoryBytes),
        pressure_(pressureOf(device)),
        place_{fullest.ipu, device.tilesOf(TileSet::Io).contains(fullest.tile) ? TileSet::Io : TileSet::Compute},
        group_(pressure_.groups.at(place_)) {
    for (const auto& [place, group] : pressure_.groups) {
      all_.weights += group.weights;
      all_.activations += group.activations;
      all_.code += group.code;
    }
  }

  std::string text() const {
    return fmt::format(
        "the program does not fit: tile {} of IPU {} needs {} bytes and has {}, {}\n"
        "In all it needs {} bytes: {} for variables and constants, {} for activations and {} for code. "
        "An IPU has {}{}.\nWhat may help:\n  {}",
        fullest_.tile, fullest_.ipu, fullest_.bytes, capacity_, contents(), all_.tensors() + all_.code, all_.weights,
        all_.activations, all_.code, capacity_ * device_.target.tile.count, fewestIpusText(),
        fmt::join(advice(), "\n  "));
  }

 private:
  /// The step at which the tile is fullest, and what it then holds.
  std::string contents() const {
    const traces::MemoryPeak peak = traces::summariseMemory(device_.description).peak;
    std::string text =
        fmt::format("{}.\nOf those, {} are live tensors, {} code and {} gaps between buffers",
                    peak.step.empty() ? "before any step runs" : fmt::format("at the step '{}'", peak.step),
                    peak.tensorBytes, peak.codeBytes, peak.gapBytes);
    if (peak.laterCallBytes > 0) {
      text += fmt::format(", and {} more are live at a later call of that step", peak.laterCallBytes);
    }
    if (fullest_.bytes - Bytes{peak.gapBytes} <= capacity_) {
      text +=
          ".\nSo the gaps are the cause: a buffer has one address on all its tiles, and keeps it for as long as it "
          "lives";
    }
    text += ". The largest tensors there are:";
    for (const auto& [name, bytes] : peak.largest) text += fmt::format("\n  {:>10} bytes  {}", bytes, name);
    return text;
  }

  /// If the tensors could be shared out evenly. Nothing if stacks alone fill a tile.
  std::optional<std::int64_t> fewestIpus() const {
    const Bytes stacks = group_.leastCode * device_.target.tile.count;
    const Bytes each = (capacity_ - group_.leastCode) * device_.target.tile.count;
    if (each <= 0_bytes) return {};
    return ceilDiv(all_.tensors() + all_.code - stacks * device_.ipusPerReplica, each);
  }

  std::string fewestIpusText() const {
    const std::optional<std::int64_t> count = fewestIpus();
    if (!count) return "";
    return fmt::format(", so it takes at least {} IPU{}", *count, *count == 1 ? "" : "s");
  }

  std::vector<std::string> advice() const {
    std::vector<std::string> lines;
    const Bytes excess = fullest_.bytes - capacity_;
    if (place_.tileSet == TileSet::Io) {
      const Bytes each = std::max(capacity_ - group_.code / group_.tiles, 1_bytes);
      lines.push_back(fmt::format("That is an IO tile: set aside at least {} of them, not {}.",
                                  std::max(ceilDiv(group_.tensors(), each), group_.tiles + 1), group_.tiles));
    } else if (fewestIpus() > device_.ipusPerReplica) {
      lines.push_back(fmt::format("Spread the model over at least {} IPUs.", *fewestIpus()));
    } else if (const std::int64_t ipu = emptiestIpu(); computeGroup(ipu).needed + excess < capacity_) {
      lines.push_back(fmt::format("Move some ops from IPU {} to IPU {}, whose fullest tile has {} bytes free.",
                                  place_.ipu, ipu, capacity_ - computeGroup(ipu).needed));
    } else if (!isOneOpTooLarge()) {
      lines.emplace_back("Use one more IPU: ops need room to work in beside their tensors.");
    }
    if (group_.fixed < capacity_) {
      lines.emplace_back("Use smaller batches or inputs: the weights fit, but not the activations beside them.");
      if (hasPhase("backward") && !hasPhase("recompute")) {
        lines.emplace_back("Recompute activations in the backward pass instead of keeping them.");
      }
    }
    if (hasPhase("update") && 2 * group_.fixed > capacity_ && device_.remoteBuffers.empty()) {
      lines.emplace_back("Keep the optimizer's state off the chip, or shard it over the replicas.");
    }
    if (!hasPhase("update") && group_.fixed > capacity_ && device_.remoteBuffers.empty()) {
      lines.emplace_back("Keep the weights in streaming memory.");
    }
    if (isMostlyWideFloats()) lines.emplace_back("Use float16: most of the model is in wider floats.");
    if (!device_.sharesCode && group_.code / group_.tiles - group_.leastCode > excess) {
      lines.emplace_back("Turn outlining on, so that repeated layers share their code.");
    }
    if (lines.empty()) lines.emplace_back("Use a target with more memory on each tile.");
    return lines;
  }

  const GroupPressure& computeGroup(std::int64_t ipu) const { return pressure_.groups.at({ipu, TileSet::Compute}); }

  std::int64_t emptiestIpu() const {
    return std::ranges::min(range(device_.ipusPerReplica), {},
                            [&](std::int64_t ipu) { return computeGroup(ipu).needed; });
  }

  /// More IPUs are then no help.
  bool isOneOpTooLarge() const {
    return std::ranges::any_of(
        pressure_.steps, [&](StepPressure step) { return step.during - step.before + group_.leastCode > capacity_; });
  }

  bool hasPhase(std::string_view phase) const {
    return std::ranges::count(device_.description.operations, phase, &traces::Operation::phase) > 0;
  }

  bool isMostlyWideFloats() const {
    Bytes balance;
    const auto weigh = [&](const TensorType& type) {
      balance += Bytes{type.bytes()} * (isFloat(type.dtype) && bytesOf(type.dtype) > 2 ? 1 : -1);
    };
    for (const InitialValue& initial : device_.initialValues) weigh(initial.view.type);
    for (const Stream& stream : device_.streams) weigh(stream.type);
    return balance > 0_bytes;
  }

  const DeviceProgram& device_;
  FullestTile fullest_;
  Bytes capacity_;
  MemoryPressure pressure_;
  Place place_;
  const GroupPressure& group_;
  GroupPressure all_;
};

}  // namespace

FullestTile fullestTileOf(const DeviceProgram& device) {
  FullestTile fullest;
  for (const std::int64_t ipu : range(device.ipusPerReplica)) {
    const Ints& bytes = device.description.memory[ipu].includingGaps;
    const auto most = std::ranges::max_element(bytes);
    if (Bytes{*most} > fullest.bytes) fullest = {ipu, most - bytes.begin(), Bytes{*most}};
  }
  return fullest;
}

void checkFits(const DeviceProgram& device) {
  const FullestTile fullest = fullestTileOf(device);
  if (fullest.bytes > device.target.tile.memoryBytes) throw OutOfMemory("{}", Refusal(device, fullest).text());
  RemoteMap::checkFits(device);
}

}  // namespace tilestep::emu
