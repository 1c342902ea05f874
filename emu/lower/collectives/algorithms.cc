#include "emu/lower/collectives/algorithms.h"

#include "emu/lower/choices.h"

namespace tilestep::emu {
namespace {

using Named = std::vector<std::pair<std::string, CollectiveAlgorithm>>;

Named ownAlgorithms() {
  return {{"ring", ringRounds},
          {"opposed-rings", opposedRingsRounds},
          {"meet-in-middle", meetInMiddleRounds},
          {"halving-doubling", halvingDoublingRounds},
          {"broadcast", broadcastRounds}};
}

Choices<CollectiveAlgorithm>& algorithms() {
  static Choices<CollectiveAlgorithm> all("collective.algorithm", [] {
    Named names = ownAlgorithms();
    names.emplace(names.begin(), "auto", nullptr);
    return names;
  }());
  return all;
}

}  // namespace

void registerCollectiveAlgorithm(const std::string& name, CollectiveAlgorithm algorithm) {
  algorithms().add(name, std::move(algorithm));
}

Named algorithmsNamed(const std::string& name) {
  CollectiveAlgorithm algorithm = algorithms().named(name);
  return algorithm ? Named{{name, std::move(algorithm)}} : ownAlgorithms();
}

}  // namespace tilestep::emu
