#pragma once

// What a collective algorithm is. All members of a group run the same code, so it speaks of positions on a ring,
// counted from each member's own.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace tilestep::emu {

/// A member's slot k holds its terms of the row that the member k positions on is to end up with. So what it sends
/// `shift` positions on is combined into that member's slot k - shift, modulo the size of the group.
struct Send {
  std::int64_t slot = 0;
  std::int64_t shift = 0;
  std::int64_t lane = 0;  ///< Rows are cut into as many equal lanes as are named, which travel apart.
};

/// A reduce-scatter: in each lane it sends every slot but 0 once, after all that the slot receives. An all-gather runs
/// it backwards, and an all-reduce does both.
struct Rounds {
  std::vector<std::vector<Send>> rounds;
  /// Terms are instead combined where they end up, in order of rank. An all-reduce gathers every member's whole tensor.
  bool reducesLocally = false;
};

/// The rounds for a group of `size` members, which is at least 2.
using CollectiveAlgorithm = std::function<Rounds(std::int64_t size)>;

/// Makes `name` a value of the target key `collective.algorithm`, for all that is compiled from now on.
void registerCollectiveAlgorithm(const std::string& name, CollectiveAlgorithm algorithm);

}  // namespace tilestep::emu
