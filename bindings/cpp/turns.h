#pragma once

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "ir/base/error.h"
#include "ir/base/interruption.h"

namespace tilestep {

/// A mutex that can be given up on while waiting, and that refuses instead of hanging: its own holder, and a forked
/// child that inherited it locked.
class Turns {
  struct Release {
    void operator()(Turns* turns) const {
      turns->holder_ = std::thread::id();
      turns->mutex_.unlock();
    }
  };

 public:
  /// The turn lasts as long as the result. The wait can be interrupted.
  [[nodiscard]] std::unique_ptr<Turns, Release> take() {
    if (holder_ == std::this_thread::get_id() && process_ == ::getpid()) {
      throw Error("a session cannot be used from one of its own callbacks");
    }
    while (!mutex_.try_lock_for(std::chrono::milliseconds(50))) {
      if (process_ != ::getpid()) throw Error("this session was running when the process was forked; make a new one");
      interruptionPoint();
    }
    process_ = ::getpid();
    holder_ = std::this_thread::get_id();
    return std::unique_ptr<Turns, Release>(this);
  }

 private:
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
  std::atomic<pid_t> process_ = ::getpid();  ///< In which the turn was last taken.
};

}  // namespace tilestep
