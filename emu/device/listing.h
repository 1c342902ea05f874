#pragma once

#include "emu/device/device_program.h"

namespace tilestep::emu {

/// The steps as an indented tree, for people.
std::string toText(const DeviceProgram& device);

}  // namespace tilestep::emu
