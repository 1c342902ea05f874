#pragma once

// How Ctrl-C reaches work that is too deep inside an import, a pass or one large op to be handed a callback.

#include <functional>

namespace tilestep {

/// While it is the newest on its thread, that thread's interruption points call `poll`, which may throw to abandon the
/// work. With an empty one they do nothing.
class Interruptible {
 public:
  explicit Interruptible(std::function<void()> poll);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  std::function<void()> poll_;
  const std::function<void()>* outer_;
};

/// Work that can take long calls this several times a second, wherever an exception would leave nothing broken.
void interruptionPoint();

}  // namespace tilestep
