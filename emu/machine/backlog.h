#pragma once

#include <vector>

#include "emu/machine/payload.h"

namespace tilestep::emu {

struct Run;

/// Carries out the bytes of one IPU's compute sets, copies and on-chip exchanges, in the order in which they start.
///
/// Nothing outside the IPU can tell when the host does so. So a few steps wait until something looks at the IPU's
/// memory, and then follow one another while it is in the host's cache, rather than taking turns with those of other
/// IPUs.
class Backlog {
 public:
  Backlog(Run& run, std::int64_t ipu) : run_(run), ipu_(ipu) {}

  void add(const Step& step);
  /// The IPU's memory, with all that was added done.
  const SramWindow& settle();

 private:
  void work();
  void compute(const Step& step);
  void move(const Step& step);
  void finishMulticasts();

  Run& run_;
  std::int64_t ipu_;  ///< Of the system.
  std::vector<const Step*> steps_;
  std::vector<Multicast> multicasts_;  ///< What the last exchange has left for the next step to finish.
};

}  // namespace tilestep::emu
