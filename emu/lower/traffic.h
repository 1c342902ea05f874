#pragma once

#include <span>
#include <string>

#include "emu/device/device_program.h"

namespace tilestep::emu {

/// Messages with no model behind them. Tiles are numbered through all the IPUs of one replica.
struct Traffic {
  std::string name;
  std::span<const std::int64_t> senders;
  std::span<const std::int64_t> bytes;
  std::span<const std::int64_t> listenerCounts;
  std::span<const std::int64_t> listeners;  ///< Of each message in turn.
};

/// An exchange on each IPU, and then one over the links. It is for timing: every message leaves from the start of one
/// buffer, and lands at the start of another. The tiles must exist, and no message may be empty or unheard.
DeviceProgram lower(const Traffic& traffic, const Target& target, bool keepsMessages);

}  // namespace tilestep::emu
