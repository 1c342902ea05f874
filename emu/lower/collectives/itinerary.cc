#include "emu/lower/collectives/itinerary.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

constexpr std::int64_t mostLanes = 64;

/// Gives `itinerary` its lanes, and checks that every send is in range.
void countLanes(const Rounds& plan, Itinerary& itinerary) {
  for (const std::vector<Send>& round : plan.rounds) {
    for (const auto [slot, shift, lane] : round) {
      if (slot < 1 || slot >= itinerary.size || shift % itinerary.size == 0 || lane < 0 || lane >= mostLanes) {
        throw Error(
            "it sends lane {} of slot {} with shift {}, but slots are from 1 to {}, lanes from 0 to {}, and a "
            "shift leads to another member",
            lane, slot, shift, itinerary.size - 1, mostLanes - 1);
      }
      itinerary.lanes = std::max(itinerary.lanes, lane + 1);
    }
  }
}

/// Works from the last round back, so that whatever a send lands in has its piece already.
void placePieces(const Rounds& plan, Itinerary& itinerary) {
  const std::int64_t size = itinerary.size, lanes = itinerary.lanes;
  Ints pieceOf(itinerary.pieces(), -1);
  itinerary.contents = range(lanes);
  std::ranges::copy(itinerary.contents, pieceOf.begin());
  for (auto round = plan.rounds.rbegin(); round != plan.rounds.rend(); ++round) {
    std::vector<std::tuple<std::int64_t, std::int64_t, std::int64_t>> sends;
    for (const auto [slot, anyShift, lane] : *round) {
      const std::int64_t shift = (anyShift % size + size) % size, landing = (slot - shift + size) % size;
      if (pieceOf[landing * lanes + lane] < 0) {
        throw Error("it sends slot {} into slot {}, which no later round passes on", slot, landing);
      }
      sends.emplace_back(shift, pieceOf[landing * lanes + lane], slot * lanes + lane);
    }
    std::ranges::sort(sends);
    Itinerary::Round moves;
    for (const auto& [shift, partner, content] : sends) {
      const std::int64_t piece = std::ssize(itinerary.contents);
      if (std::exchange(pieceOf[content], piece) >= 0) throw Error("it sends slot {} twice", content / lanes);
      itinerary.contents.push_back(content);
      if (!moves.empty() && moves.back().shift == shift && moves.back().partner + moves.back().pieces == partner) {
        ++moves.back().pieces;
      } else {
        moves.push_back({shift, piece, partner});
      }
    }
    if (!moves.empty()) itinerary.rounds.push_back(std::move(moves));
  }
  std::ranges::reverse(itinerary.rounds);
  if (const std::int64_t unsent = std::ranges::find(pieceOf, -1) - pieceOf.begin(); unsent < itinerary.pieces()) {
    throw Error("it never sends lane {} of slot {}", unsent % lanes, unsent / lanes);
  }
}

}  // namespace

Itinerary::Itinerary(std::string algorithmName, const CollectiveAlgorithm& algorithm, std::int64_t members)
    : name(std::move(algorithmName)), size(members) {
  try {
    const Rounds plan = algorithm(size);
    reducesLocally = plan.reducesLocally;
    countLanes(plan, *this);
    placePieces(plan, *this);
  } catch (const std::exception& error) {
    throw Error("the collective algorithm '{}' is at fault for {} members: {}", name, size, error.what());
  }
}

std::int64_t Itinerary::inboxPieces() const {
  std::int64_t most = 0;
  for (const Round& round : rounds) most = std::max(most, round.back().sent + round.back().pieces - round[0].sent);
  return most;
}

}  // namespace tilestep::emu
