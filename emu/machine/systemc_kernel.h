#pragma once

#include <pthread.h>

#include <memory>
#include <mutex>
#include <systemc>
#include <utility>

#include "ir/base/interruption.h"
#include "ir/core/engine.h"

namespace tilestep::emu {

/// A SystemC kernel for one run. SystemC cannot restart a kernel, and finds the current one through two globals of
/// its implementation, so runs take turns.
class SystemcKernel {
 public:
  SystemcKernel() {
    enter();
    sc_core::sc_get_curr_simcontext();
  }
  SystemcKernel(const SystemcKernel&) = delete;
  SystemcKernel& operator=(const SystemcKernel&) = delete;
  ~SystemcKernel() {
    delete sc_core::sc_curr_simcontext;
    leave();
  }

  /// Hooks that give up the turn while they work, since a callback may run another program or wait for a thread that
  /// does. `hooks` must outlive them.
  RunHooks yielding(const RunHooks& hooks) {
    return {.load = yielding(hooks.load),
            .store = yielding(hooks.store),
            .observe = yielding(hooks.observe),
            .progress = yielding(hooks.progress),
            .print = yielding(hooks.print)};
  }

 private:
  template <class Result, class... Arguments>
  std::function<Result(Arguments...)> yielding(const std::function<Result(Arguments...)>& hook) {
    if (!hook) return {};
    return [this, &hook](Arguments... arguments) {
      leave();
      const auto resume = [](SystemcKernel* kernel) { kernel->enter(); };
      const std::unique_ptr<SystemcKernel, decltype(resume)> guard(this, resume);
      const Interruptible outsideTheRun({});
      return hook(arguments...);
    };
  }

  void enter() {
    turn_.lock();
    swapContexts();
  }

  void leave() {
    swapContexts();
    turn_.unlock();
  }

  void swapContexts() {
    std::swap(sc_core::sc_curr_simcontext, current_);
    std::swap(sc_core::sc_default_global_context, default_);
  }

  static inline std::mutex turn_;
  /// A fork takes a turn too. Otherwise its child could inherit the lock, and SystemC's state, in mid-use by a thread
  /// that the child does not have.
  static inline const int forksTakeTurns_ =
      pthread_atfork([] { turn_.lock(); }, [] { turn_.unlock(); }, [] { turn_.unlock(); });
  /// This kernel's globals while it waits; during its turn, those that it displaced.
  sc_core::sc_simcontext* current_ = nullptr;
  sc_core::sc_simcontext* default_ = nullptr;
};

}  // namespace tilestep::emu
