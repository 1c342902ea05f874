#pragma once

#include "ir/base/thread_team.h"

namespace tilestep::interp {

/// While it lasts, the kernels that this thread calls share their work with a team.
class Threads {
 public:
  Threads();
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

 private:
  ThreadTeam team_;
  ThreadTeam* outer_;
};

/// As ThreadTeam::share, or on this thread alone if it has no team. Either way the work can be interrupted between
/// ranges. No result may depend on where the ranges fall.
void share(std::int64_t count, std::int64_t bytes, const ThreadTeam::Work& work);

}  // namespace tilestep::interp
