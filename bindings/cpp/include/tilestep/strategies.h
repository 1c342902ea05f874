#pragma once

// Collective algorithms and exchange schedules of your own. Link Tilestep::platform.

#include "emu/lower/strategies.h"  // IWYU pragma: export
