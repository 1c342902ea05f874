#pragma once

// SystemC modules of your own, in place of a link or of streaming memory. Link Tilestep::platform.

#include "emu/machine/platform.h"  // IWYU pragma: export
