#pragma once

// The clocked mode's tiles. They know what to do in each cycle, but not how long anything takes.

#include <utility>
#include <vector>

#include "emu/machine/protocol.h"

namespace tilestep::emu {

/// A chip's clock. It is gated: it ticks only when a tile has asked for the next cycle.
class Clock {
 public:
  const sc_core::sc_event& nextTick() {
    if (std::exchange(askedAt_, now()) != now()) tick_.notify(timeOf(1_cycles));
    return tick_;
  }

 private:
  sc_core::sc_event tick_;
  Cycles askedAt_{-1};
};

/// The wires of the fabric. A word that a tile puts on its bus passes the tiles of each row in turn, one cycle for each
/// stage of the way, and is gone unless a tile's selector is switched to that bus as it passes.
class Buses {
 public:
  explicit Buses(const Target& target);

  /// `word` identifies the message.
  void drive(std::int64_t sender, const Message* word) { slot(sender, now()) = {now(), word}; }
  /// What reaches `receiver` from the sender's bus in this cycle, or null.
  const Message* sample(std::int64_t sender, std::int64_t receiver);

 private:
  struct Slot {
    Cycles drivenAt{-1};
    const Message* word = nullptr;
  };
  Slot& slot(std::int64_t sender, Cycles cycle) { return slots_[sender * depth_ + cycle.count() % depth_]; }

  const Target& target_;
  std::int64_t depth_;
  std::vector<Slot> slots_;
};

/// One line of a tile's exchange code: from this cycle of the exchange, send a message or listen to it.
struct PortInstruction {
  Cycles cycle;
  const Message* message;
};

class Tile : public sc_core::sc_module {
 public:
  enum State : std::uint8_t { Idle, Supervising, Working, Syncing, Exchanging };

  Tile(const sc_core::sc_module_name& name, Run& run, Clock& clock, Buses& buses, std::int64_t index);

  void compute(VertexCost vertex, Completion& completion);
  /// The lists are in any order.
  void exchange(Cycles start, Cycles barrier, std::vector<PortInstruction> sends, std::vector<PortInstruction> receives,
                Completion& completion);

  /// What the tile shows in a waveform. A port that is idle has -1 as its peer.
  struct Pins {
    std::uint8_t state = Idle;
    int slot = 0;
    bool sending = false;
    int hearing = -1;
  } pins;

 private:
  /// Works through a list of messages, a word a cycle.
  struct Port {
    std::vector<PortInstruction> code;
    std::size_t next = 0;
    const Message* current = nullptr;
    std::int64_t wordsLeft = 0;

    bool isDone() const { return next == code.size() && wordsLeft == 0; }
  };

  void begin(State state, Completion& completion);
  void onTick();
  /// Each spends the cycle that starts now, or returns false if nothing is left to do.
  bool spendCycle();
  bool rotateBarrel();
  bool moveWords();
  /// The message whose word the port carries in this cycle, if any.
  const Message* stepPort(Port& port, const char* rule);
  [[noreturn]] void violate(std::string_view rule) const;

  Run& run_;
  Clock& clock_;
  Buses& buses_;
  std::int64_t index_;
  sc_core::sc_event woken_;
  Completion* completion_ = nullptr;
  State state_ = Idle;
  Cycles countdown_;  ///< Of the supervisor's cycles, or of the barrier's.
  Ints issuesLeft_;   ///< By worker.
  std::int64_t slot_ = 0;
  Cycles exchangeCycle_;
  Port sendPort_;
  Port receivePort_;
};

}  // namespace tilestep::emu
