#pragma once

#include "emu/lower/collectives/algorithm.h"
#include "ir/numerics/shape.h"

namespace tilestep::emu {

/// An algorithm's rounds in terms of a tile's memory. That holds *pieces*, each one lane of one slot, in an order that
/// keeps together what travels together. Slot 0 comes first.
struct Itinerary {
  /// Consecutive pieces that a reduce-scatter sends into consecutive pieces of another member.
  struct Move {
    std::int64_t shift = 0;
    std::int64_t sent = 0;
    std::int64_t partner = 0;
    std::int64_t pieces = 1;
  };
  using Round = std::vector<Move>;

  /// Throws, naming the algorithm, if its rounds are no reduce-scatter.
  Itinerary(std::string algorithmName, const CollectiveAlgorithm& algorithm, std::int64_t members);

  std::string name;
  std::int64_t size;
  std::int64_t lanes = 1;
  bool reducesLocally = false;
  Ints contents;  ///< By piece: its slot times `lanes`, plus its lane.
  std::vector<Round> rounds;

  std::int64_t pieces() const { return size * lanes; }
  /// The most pieces that a member hears in a round.
  std::int64_t inboxPieces() const;
};

}  // namespace tilestep::emu
