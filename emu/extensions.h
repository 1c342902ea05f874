#pragma once

#include <string>

namespace tilestep::emu {

/// Registers the modules and strategies of a shared library.
void loadModules(const std::string& path);

}  // namespace tilestep::emu
