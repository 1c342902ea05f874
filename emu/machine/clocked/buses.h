#pragma once

#include <span>
#include <vector>

#include "emu/device/transfer.h"

namespace tilestep::emu {

/// The wires of one chip's fabric. What a tile puts on its bus passes the tiles of each row in turn, a stage in each
/// cycle, and is gone unless a tile's selector is switched to that bus as it passes.
class Buses {
 public:
  /// `width` is the most bytes that a tile sends in a cycle.
  Buses(const Target& target, Bytes width);

  /// The cycles from a word's leaving any tile to its reaching `receiver`.
  Cycles stagesTo(std::int64_t receiver) const { return stages_[receiver]; }

  /// The sender's wires in this cycle, to be filled; empty if they are taken already.
  std::span<std::byte> drive(std::int64_t sender, Cycles now);
  /// What reaches `receiver` from the sender's bus in this cycle; empty if that bus was idle.
  std::span<const std::byte> sample(std::int64_t sender, std::int64_t receiver, Cycles now) const;

 private:
  std::size_t slotOf(std::int64_t sender, Cycles cycle) const { return sender * depth_ + cycle.count() % depth_; }

  std::vector<Cycles> stages_;
  std::int64_t depth_;
  std::size_t width_;
  std::vector<Cycles> drivenAt_;
  std::vector<std::byte> wires_;
};

}  // namespace tilestep::emu
