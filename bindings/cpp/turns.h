#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <thread>

#include "ir/core/error.h"
#include "ir/core/interruption.h"

namespace tilestep {

/// A mutex that can be given up on while waiting, and that refuses its own holder instead of hanging.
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
    if (holder_ == std::this_thread::get_id()) throw Error("a session cannot be used from one of its own callbacks");
    while (!mutex_.try_lock_for(std::chrono::milliseconds(50))) interruptionPoint();
    holder_ = std::this_thread::get_id();
    return std::unique_ptr<Turns, Release>(this);
  }

 private:
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> holder_;
};

}  // namespace tilestep
