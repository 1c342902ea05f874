#pragma once

#include <memory>

#include "emu/machine/clocked_tile.h"

namespace tilestep::emu {

/// One IPU in the clocked mode: its tiles, their clock and the buses between them. It hands each tile its part of a
/// step, and learns how long the step takes by waiting for the last tile to finish.
class ClockedChip : public sc_core::sc_module {
 public:
  ClockedChip(const sc_core::sc_module_name& name, Run& run);

  /// Starts a compute set or a local copy now.
  void compute(const Step& step, Completion& completion);
  /// Starts an exchange whose barrier begins at `start`.
  void exchange(const Step& step, Cycles start, Completion& completion);

  const Tile& tile(std::int64_t index) const { return *tiles_[index]; }

 private:
  /// Throws unless the bytes lie within a buffer that the tile has.
  void checkAccess(const Step& step, std::int64_t tile, BufferId buffer, Bytes offset, Bytes bytes) const;
  void checkMessage(const Step& step, const Transfer& transfer, const Message& message, std::int64_t listener) const;

  Run& run_;
  Clock clock_;
  Buses buses_;
  std::vector<std::unique_ptr<Tile>> tiles_;
};

}  // namespace tilestep::emu
