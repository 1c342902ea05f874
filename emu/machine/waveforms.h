#pragma once

#include <deque>

#include "emu/machine/clocked_chip.h"
#include "traces/pending_file.h"

namespace tilestep::emu {

/// Writes a clocked run as a VCD file, with one unit of its time for each cycle. The file appears when finish() is
/// called. Signals are sampled, and hold 0 outside the chosen cycles.
class Waveforms {
 public:
  explicit Waveforms(const Run& run);
  Waveforms(const Waveforms&) = delete;
  Waveforms& operator=(const Waveforms&) = delete;
  ~Waveforms();

  void add(const std::string& name, int bits, std::function<int()> read);
  /// The chosen tiles of one IPU.
  void add(const ClockedChip& chip, std::int64_t ipu);
  /// Runs the kernel to its end, a cycle at a time through the chosen cycles.
  void simulate();
  void finish();

 private:
  struct Signal {
    std::function<int()> read;
    unsigned value = 0;
  };

  void close();

  const Run& run_;
  traces::PendingFile pending_;
  sc_core::sc_trace_file* file_ = nullptr;
  std::deque<Signal> signals_;
};

}  // namespace tilestep::emu
