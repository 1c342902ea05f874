#pragma once

#include <optional>
#include <span>
#include <vector>

#include "emu/device/transfer.h"

namespace tilestep::emu {

/// One line of a tile's exchange code: from this cycle of the exchange, send a message or listen to it.
struct PortInstruction {
  /// The sender of a message that comes from another chip, whose bytes travel in packets.
  static constexpr std::int32_t offChip = -2;

  Cycles cycle;
  std::int32_t sender = Message::self;
  const StridedCopy* pattern = nullptr;
  std::int64_t elementBytes = 1;
  Bytes bytesPerCycle;
  /// In the tile's own memory. Both are null where the run carries no data.
  const std::byte* source = nullptr;
  std::byte* target = nullptr;
};

/// Works through a tile's list of messages, a cycle at a time.
class Port {
 public:
  /// One byte of a message, by its offsets on either side, and its place on the bus.
  struct Lane {
    std::int64_t source;
    std::int64_t target;
    std::size_t wire;
  };

  Port() = default;
  /// The code is in any order.
  explicit Port(std::vector<PortInstruction> code);

  bool isDone() const { return next_ == code_.size() && current_ == nullptr; }
  /// Whether the code would have two messages use the port in this cycle.
  bool clashesAt(Cycles cycle) const;
  /// The message that the port carries in this cycle, if any. lanes() then has the bytes that move.
  const PortInstruction* step(Cycles cycle);
  std::span<const Lane> lanes() const { return lanes_; }

 private:
  /// Goes on to the next byte. Returns false after the last.
  bool advance();

  std::vector<PortInstruction> code_;
  std::size_t next_ = 0;
  const PortInstruction* current_ = nullptr;
  std::vector<Lane> lanes_;

  // The position in the current message.
  Ints index_;
  std::int64_t byteInPiece_ = 0;
  std::int64_t source_ = 0;
  std::int64_t target_ = 0;
  std::int64_t bytesInRun_ = 0;
  std::int64_t padding_ = 0;  ///< Still to be sent, to fill the last word of a run.
  bool hasBytes_ = false;
};

}  // namespace tilestep::emu
