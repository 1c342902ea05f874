#include "ir/ops/registry.h"

#include <pthread.h>

#include <mutex>
#include <utility>

#include "ir/ops/domains.h"

namespace tilestep::ops {
namespace {

std::mutex mutex;
/// A fork waits for the lock, or its child could inherit it from a thread that it does not have.
[[maybe_unused]] const int forksWait =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

/// Needs the lock. It is never destroyed: at exit, what users' definitions refer to may be gone already.
std::shared_ptr<const OpTable>& latest() {
  static auto* const table = [] {
    auto all = std::make_shared<OpTable>();
    addOnnxOps(*all);
    addGraphcoreOps(*all);
    addMicrosoftOps(*all);
    addPopxlOps(*all);
    return new std::shared_ptr<const OpTable>(std::move(all));
  }();
  return *table;
}

}  // namespace

std::shared_ptr<const OpTable> registered() {
  const std::scoped_lock lock(mutex);
  return latest();
}

void addToRegistered(Composite definition) {
  // It outlives the lock, since dropping a definition runs its user's destructors, which may wait for Python's GIL.
  std::shared_ptr<const OpTable> previous;
  const std::scoped_lock lock(mutex);
  auto next = std::make_shared<OpTable>(*latest());
  next->replace(std::move(definition));
  previous = std::exchange(latest(), std::move(next));
}

}  // namespace tilestep::ops
