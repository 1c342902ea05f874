#include "interp/threads.h"

#include <utility>

namespace tilestep::interp {
namespace {

thread_local ThreadTeam* currentTeam = nullptr;

}  // namespace

Threads::Threads() : outer_(std::exchange(currentTeam, &team_)) {}

Threads::~Threads() { currentTeam = outer_; }

void share(std::int64_t count, std::int64_t bytes, const ThreadTeam::Work& work) {
  if (currentTeam != nullptr) {
    currentTeam->share(count, bytes, work);
  } else {
    ThreadTeam(1).share(count, bytes, work);
  }
}

}  // namespace tilestep::interp
