#include "ir/base/interruption.h"

#include <utility>

namespace tilestep {
namespace {

thread_local const std::function<void()>* currentPoll = nullptr;

}  // namespace

Interruptible::Interruptible(std::function<void()> poll)
    : poll_(std::move(poll)), outer_(std::exchange(currentPoll, poll_ ? &poll_ : nullptr)) {}

Interruptible::~Interruptible() { currentPoll = outer_; }

void interruptionPoint() {
  const std::function<void()>* const poll = currentPoll;
  if (poll == nullptr) return;
  const Interruptible shielded({});  // A signal handler may do such work itself.
  (*poll)();
}

}  // namespace tilestep
