#pragma once

// What the writer and the reader share. profile.proto describes the file.

#include <cstdint>
#include <string_view>
#include <vector>

#include "traces/profile.h"

namespace tilestep::traces {

namespace pb {
class Events;
class LinkLoads;
class Program;
}  // namespace pb

inline constexpr std::string_view profileFileName = "profile.pop";
inline constexpr std::string_view profileMagic = "TILESTEP";
inline constexpr std::int64_t newestFormat = 2;

/// Times and sizes stay below this, so that a double holds each exactly.
inline constexpr std::int64_t largestFigure = std::int64_t{1} << 53;

/// Numbers the tile groups of the system.
inline std::int64_t groupOf(const Event& event) { return 2 * event.ipu + (event.onIoTiles ? 1 : 0); }

/// Throws std::invalid_argument, saying that `what` is out of range, unless `holds`.
void requireInRange(bool holds, const char* what);

void encode(const StaticProgram& program, pb::Program& message);
void encode(const std::vector<Event>& events, pb::Events& message);
void encode(const std::vector<LinkLoad>& loads, pb::LinkLoads& message);

/// These check every index and figure with requireInRange.
StaticProgram decode(const pb::Program& message);
std::vector<Event> decode(const pb::Events& message, const StaticProgram& program);
std::vector<LinkLoad> decode(const pb::LinkLoads& message, const StaticProgram& program);

}  // namespace tilestep::traces
