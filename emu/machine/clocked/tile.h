#pragma once

#include <vector>

#include "emu/machine/clocked/buses.h"
#include "emu/machine/clocked/port.h"
#include "emu/machine/clocked/ticker.h"

namespace tilestep::emu {

/// A tile of the clocked mode. Each of its jobs starts now.
class Tile final : public Ticker {
 public:
  enum State : std::uint8_t { Idle, Supervising, Working, Syncing, Exchanging };

  Tile(const sc_core::sc_module_name& name, Run& machine, Clock& clock, Buses& buses, std::int64_t index)
      : Ticker(name, machine, clock), buses_(buses), index_(index) {}

  /// The supervisor's cycles, and then each worker's own issues.
  void compute(Cycles supervisor, Ints issuesByWorker, Completion& completion);
  /// Waits for its part of a barrier. It shows that it is syncing until its next job.
  void sync(Cycles cycles, Completion& completion);
  void exchange(const Step& step, Port sends, Port receives, Completion& completion);

  /// What the tile shows in a waveform. A port that is idle has -1 as its peer.
  struct Pins {
    std::uint8_t state = Idle;
    int slot = 0;
    bool issuing = false;
    bool sending = false;
    std::uint32_t word = 0;  ///< The first on its bus.
    int hearing = -1;
  } pins;

 private:
  bool spendCycle() override;
  bool rotateBarrel();
  bool moveWords();
  void send(const PortInstruction& message);
  void hear(const PortInstruction& message);

  Buses& buses_;
  std::int64_t index_;
  State state_ = Idle;
  Cycles countdown_;  ///< Of the supervisor's cycles, or of the barrier's.
  Ints issuesLeft_;   ///< By slot of the barrel.
  std::int64_t slot_ = 0;
  const Step* step_ = nullptr;
  Cycles exchangeCycle_;
  Port sendPort_;
  Port receivePort_;
};

}  // namespace tilestep::emu
