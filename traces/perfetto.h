#pragma once

#include <iosfwd>

#include "traces/reader.h"

namespace tilestep::traces {

/// Writes a trace for ui.perfetto.dev: a track for each tile group, with the runs end to end.
void writePerfetto(const Profile& profile, std::ostream& stream);

}  // namespace tilestep::traces
