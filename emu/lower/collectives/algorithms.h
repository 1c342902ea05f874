#pragma once

#include "emu/lower/collectives/algorithm.h"

namespace tilestep::emu {

// Tilestep's own values of `collective.algorithm`, each in a file of its name.
Rounds ringRounds(std::int64_t size);
Rounds opposedRingsRounds(std::int64_t size);
Rounds meetInMiddleRounds(std::int64_t size);
Rounds halvingDoublingRounds(std::int64_t size);
Rounds broadcastRounds(std::int64_t size);

/// What a value of that key lets lowering choose from: itself, or for "auto" all of those. Throws for an unknown name.
std::vector<std::pair<std::string, CollectiveAlgorithm>> algorithmsNamed(const std::string& name);

}  // namespace tilestep::emu
