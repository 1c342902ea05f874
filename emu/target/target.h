#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/units.h"

namespace tilestep::emu {

/// The value of a `module` key that keeps Tilestep's own.
constexpr std::string_view builtInModule = "built-in";

/// One kind of machine. docs/machine.md explains each key; the presets give each value's source. A key that a file's
/// format does not have keeps its value here, which gives that format's machine.
struct Target {
  std::string name;
  double clockHz = 0;

  struct Tile {
    std::int64_t count = 0;
    Bytes memoryBytes;
    Bytes reservedBytes;
    std::int64_t workers = 0;
    std::int64_t barrelSlots = 0;  ///< 0 gives each worker one.
    Cycles dispatchCycles;
    Bytes copyBytesPerCycle;

    /// The cycles of one rotation of the barrel. A slot without a worker is lost.
    std::int64_t slots() const { return barrelSlots == 0 ? workers : barrelSlots; }
    /// Those that share a vertex. A worker without a slot has no part in it.
    std::int64_t busyWorkers() const { return std::min(workers, slots()); }
  } tile;

  struct Amp {
    std::int64_t float8MacsPerCycle = 0;  ///< 0 if the chip has no float8.
    std::int64_t float16MacsPerCycle = 0;
    std::int64_t mixedMacsPerCycle = 0;
    std::int64_t float32MacsPerCycle = 0;
    Bytes weightBytesPerCycle;
    Cycles regroupingCycles;
  } amp;

  struct Exchange {
    Bytes bytesPerCycle;
    std::optional<Bytes> pairedBytesPerCycle;  ///< Unset for both buses of a pair, whatever their width.
    Cycles latencyCycles;
    Cycles cyclesPerRow;
    Cycles cyclesPerColumn;
    std::int64_t tilesPerRow = 0;
    std::string schedule = "greedy";
    bool multicast = true;
    bool pairing = true;

    /// What a cycle brings to a pair of tiles that hear the same words.
    Bytes pairedRate() const {
      return multicast && pairing ? std::max(bytesPerCycle, pairedBytesPerCycle.value_or(2 * bytesPerCycle))
                                  : bytesPerCycle;
    }
  } exchange;

  struct Sync {
    Cycles internalCycles;
    Cycles cyclesPerRow;
    Cycles externalCycles;
  } sync;

  struct HostLink {
    double bytesPerSecond = 0;
    std::int64_t ipus = 0;
    Cycles latencyCycles;
    Cycles beginCycles;
    Cycles endCycles;
    Cycles turnaroundCycles;
    double refillBytesPerSecond = 0;
    std::int64_t contexts = 0;
    Bytes packetHeaderBytes;
    Bytes readPacketBytes;
    Bytes writePacketBytes;
    double rearrangeBytesPerSecond = 10e9;
    std::string module{builtInModule};
  } hostLink;

  /// Streaming memory, which holds the remote buffers.
  struct RemoteMemory {
    double bytesPerSecond = 0;
    Cycles latencyCycles;
    Bytes capacityBytes{std::int64_t{1} << 50};
    std::int64_t ipus = 0;
    Bytes packetBytes;
    Bytes packetOverheadBytes;
    std::string module{builtInModule};
  } remoteMemory;

  struct IpuLink {
    double bytesPerSecond = 0;
    Cycles railCycles;
    Cycles rungCycles;
    Cycles hopCycles;
    std::string topology = "ladder";  ///< A name, or a list of links as a TOML array.
    Bytes packetBytes{256};
    Bytes packetHeaderBytes;
    Bytes leastPacketBytes;
    std::string module{builtInModule};

    bool isListed() const { return topology.starts_with('['); }
  } ipuLink;

  struct GatewayLink {
    std::int64_t ipusPerRack = 1024;
    std::int64_t ipus = 4;
    double bytesPerSecond = 12.5e9;
    Cycles latencyCycles{2660};
  } gatewayLink;

  struct Collective {
    std::string algorithm = "auto";
  } collective;
};

std::vector<std::string> presetNames();

/// A preset by name, or a TOML file by path.
Target loadTarget(const std::string& nameOrPath);

/// `source` names the text in errors.
Target parseTarget(std::string_view toml, const std::string& source);

/// Changes one key, such as "tile.count". Throws for an unknown key or a value out of range.
void setKey(Target& target, std::string_view key, std::string_view value);

std::vector<std::string> targetKeys();

/// A file that parseTarget reads back as `target`.
std::string toToml(const Target& target);

/// A preset's own file, with the source of each value.
std::string presetText(const std::string& name);

}  // namespace tilestep::emu
