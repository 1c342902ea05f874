#pragma once

#include <memory>
#include <vector>

#include "emu/machine/chips.h"
#include "emu/machine/clocked/exchange_code.h"
#include "emu/machine/clocked/tile.h"

namespace tilestep::emu {

/// The clocked mode. It hands each tile its part of a step, and learns how long the step takes by waiting for the last
/// of them. It reads none of the durations that lowering has worked out.
class ClockedChips final : public Chips {
 public:
  explicit ClockedChips(Run& run);
  ClockedChips(const ClockedChips&) = delete;
  ClockedChips& operator=(const ClockedChips&) = delete;
  ~ClockedChips() override;

  void compute(const Step& step, std::int64_t replica, const Ended& ended) override;
  void exchange(Order& order) override;
  void announceBranch(const Order& order, const Ended& ended) override;
  void feedChannels(const Order& order, const Ended& ended) override;

  const Tile& tile(std::int64_t ipu, std::int64_t index) const;

 private:
  class Chip;

  Chip& chipOf(std::int64_t replica, std::int64_t ipu) const { return *chips_[run_.ipuOf(replica, ipu)]; }
  /// Has `setUp` hand out jobs, and calls `next` when all those are done.
  void gather(std::int64_t replica, const Step& step, const std::function<void(Completion&)>& setUp,
              std::function<void()> next);
  /// The way of a tile's request to the sync controller and back.
  Cycles roundTripOf(std::int64_t tile) const;

  Run& run_;
  Clock clock_;
  std::vector<std::unique_ptr<Chip>> chips_;
  std::vector<Completion> completions_;  ///< By the first tile group of each step.
};

}  // namespace tilestep::emu
