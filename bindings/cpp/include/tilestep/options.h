#pragma once

#include "ir/core/run_options.h"

namespace tilestep {

/// The options of `tilestep run`, which docs/command-line.md explains.
using SessionOptions = RunOptions;

}  // namespace tilestep
