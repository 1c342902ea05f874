#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ir/base/units.h"

namespace tilestep::emu {

/// One kind of machine. docs/machine.md explains each key; the presets give each value's source.
struct Target {
  std::string name;
  double clockHz = 0;

  struct Tile {
    std::int64_t count = 0;
    Bytes memoryBytes;
    Bytes reservedBytes;
    std::int64_t workers = 0;
    Cycles dispatchCycles;
    Bytes copyBytesPerCycle;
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
    Bytes pairedBytesPerCycle;
    Cycles latencyCycles;
    Cycles cyclesPerRow;
    Cycles cyclesPerColumn;
    std::int64_t tilesPerRow = 0;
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
  } hostLink;

  struct IpuLink {
    double bytesPerSecond = 0;
    Cycles railCycles;
    Cycles rungCycles;
    Cycles hopCycles;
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
