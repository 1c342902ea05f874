#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilestep::emu {

/// Time, in ticks of the tile clock.
using Cycles = std::int64_t;

/// One kind of machine. docs/machine.md explains each key; the presets give each value's source.
struct Target {
  std::string name;
  double clockHz = 0;

  struct Tile {
    std::int64_t count = 0;
    std::int64_t memoryBytes = 0;
    std::int64_t reservedBytes = 0;
    std::int64_t workers = 0;
    Cycles dispatchCycles = 0;
    std::int64_t copyBytesPerCycle = 0;
  } tile;

  struct Amp {
    std::int64_t float16MacsPerCycle = 0;
    std::int64_t mixedMacsPerCycle = 0;
    std::int64_t float32MacsPerCycle = 0;
    std::int64_t weightBytesPerCycle = 0;
  } amp;

  struct Exchange {
    std::int64_t bytesPerCycle = 0;
    std::int64_t pairedBytesPerCycle = 0;
    Cycles latencyCycles = 0;
    Cycles cyclesPerRow = 0;
    Cycles cyclesPerColumn = 0;
    std::int64_t tilesPerRow = 0;
  } exchange;

  struct Sync {
    Cycles internalCycles = 0;
    Cycles externalCycles = 0;
  } sync;

  struct HostLink {
    double bytesPerSecond = 0;
    std::int64_t ipus = 0;
    Cycles latencyCycles = 0;
    Cycles beginCycles = 0;
    Cycles endCycles = 0;
    Cycles turnaroundCycles = 0;
    double refillBytesPerSecond = 0;
    std::int64_t contexts = 0;
    std::int64_t packetHeaderBytes = 0;
    std::int64_t readPacketBytes = 0;
    std::int64_t writePacketBytes = 0;
  } hostLink;

  struct IpuLink {
    double bytesPerSecond = 0;
    Cycles railCycles = 0;
    Cycles rungCycles = 0;
    Cycles hopCycles = 0;
  } ipuLink;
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
