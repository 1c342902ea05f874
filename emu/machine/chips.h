#pragma once

#include <functional>

#include "emu/machine/order.h"

namespace tilestep::emu {

/// The tiles and fabrics of all the IPUs. Each job starts now.
class Chips {
 public:
  /// Is told the cycle at which a job ends, in that cycle at the latest.
  using Ended = std::function<void(Cycles)>;

  Chips() = default;
  Chips(const Chips&) = delete;
  Chips& operator=(const Chips&) = delete;
  virtual ~Chips() = default;

  /// The time of a compute set or local copy, whose bytes are its IPU's Backlog's business.
  virtual void compute(const Step& step, std::int64_t replica, const Ended& ended) = 0;
  /// All of an on-chip exchange.
  virtual void exchange(Order& order) = 0;
  /// The time of a branch: its barrier, and a word to every tile.
  virtual void announceBranch(const Order& order, const Ended& ended) = 0;
  /// The time that the tiles' own ports need for the packets of a link exchange or stream copy.
  virtual void feedChannels(const Order& order, const Ended& ended) = 0;
};

/// The default mode. Lowering has worked out how long each step takes, and messages move whole.
class SteppedChips final : public Chips {
 public:
  explicit SteppedChips(Run& run) : run_(run) {}

  void compute(const Step& step, std::int64_t /*replica*/, const Ended& ended) override {
    ended(run_.now() + step.cycles);
  }
  void exchange(Order& order) override;
  void announceBranch(const Order& order, const Ended& ended) override { ended(run_.now() + order.step->cycles); }
  void feedChannels(const Order& order, const Ended& ended) override { ended(run_.now() + order.step->cycles); }

 private:
  Run& run_;
};

}  // namespace tilestep::emu
