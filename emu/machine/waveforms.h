#pragma once

#include <functional>
#include <sstream>
#include <string>
#include <vector>

#include "emu/machine/run.h"
#include "traces/pending_file.h"

namespace tilestep::emu {

/// Writes a clocked run as a VCD file. SystemC's own writer is no use, since the unit of time here is a tile cycle.
/// Signals are sampled, and hold 0 outside the chosen cycles.
class Waveforms {
 public:
  explicit Waveforms(const Run& run);

  /// `scope` has dots between its levels.
  void add(const std::string& scope, const std::string& name, int bits, std::function<std::uint64_t()> read);
  /// Runs the kernel a cycle at a time through the chosen cycles, or until `isFinished`.
  void record(const std::function<bool()>& isFinished);
  /// Only now does the file appear.
  void publish();

 private:
  struct Signal {
    int bits;
    std::function<std::uint64_t()> read;
    std::uint64_t value = 0;
  };

  void enterScope(const std::string& scope);
  void sample(Cycles cycle, bool isChosen);
  void write(std::size_t signal);

  const Run& run_;
  traces::PendingFile file_;
  std::ostringstream text_;  ///< Not yet in the file.
  std::vector<std::string> scopes_;
  std::vector<Signal> signals_;
};

}  // namespace tilestep::emu
