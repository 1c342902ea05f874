#include "ir/base/thread_team.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstdlib>
#include <string_view>
#include <system_error>
#include <utility>

#include "ir/base/error.h"
#include "ir/base/interruption.h"

namespace tilestep {
namespace {

constexpr std::int64_t mostThreads = 256;
/// About 20 microseconds of work, several times what it takes to hand some over.
constexpr std::int64_t leastSharedBytes = 1 << 17;
/// Steps follow one another more closely than a sleeping thread wakes, so a thread stays awake for this long.
constexpr std::chrono::microseconds wakefulness{200};
constexpr std::int64_t rangesPerThread = 8;
/// A fraction of a second of work, so that a step can be interrupted between ranges.
constexpr std::int64_t mostBytesInRange = 1 << 26;

std::int64_t threadCount() {
  const char* const setting = std::getenv("TILESTEP_THREADS");
  if (setting == nullptr || *setting == '\0') {
    return std::clamp<std::int64_t>(std::thread::hardware_concurrency(), 1, 16);
  }
  const std::string text = setting;
  std::int64_t count = 0;
  const char* const end = std::from_chars(text.c_str(), text.c_str() + text.size(), count).ptr;
  if (*end != '\0' || count < 1 || count > mostThreads) {
    throw Error("TILESTEP_THREADS must be a number from 1 to {}, but is '{}'", mostThreads, text);
  }
  return count;
}

void lockAwake(std::unique_lock<std::mutex>& lock) {
  while (!lock.try_lock()) std::this_thread::yield();
}

/// Gives up the lock until `isOver`, which needs none, or for a short time.
template <class Condition>
void waitAwake(std::unique_lock<std::mutex>& lock, const Condition& isOver) {
  lock.unlock();
  const auto end = std::chrono::steady_clock::now() + wakefulness;
  while (!isOver() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  lockAwake(lock);
}

}  // namespace

ThreadTeam::ThreadTeam() : size_(threadCount()) {}

ThreadTeam::~ThreadTeam() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadTeam::share(std::int64_t count, std::int64_t bytes, const Work& work) {
  if (count < 2 || bytes < leastSharedBytes) {
    work(0, count);
    return;
  }
  try {
    while (std::ssize(helpers_) + 1 < size_) helpers_.emplace_back([this] { serve(); });
  } catch (const std::system_error&) {  // The host has no room for more threads, and fewer give the same results.
    size_ = std::ssize(helpers_) + 1;
  }
  std::unique_lock lock(mutex_, std::defer_lock);
  lockAwake(lock);
  work_ = &work;
  next_ = 0;
  count_ = count;
  const std::int64_t ranges = std::max(size_ * rangesPerThread, bytes / mostBytesInRange);
  rangeLength_ = (count + ranges - 1) / ranges;
  posted_.notify_all();
  takeRanges(lock, false);
  waitAwake(lock, [&] { return running_ == 0; });
  finished_.wait(lock, [&] { return running_ == 0; });
  if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
}

void ThreadTeam::serve() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    takeRanges(lock, true);
    finished_.notify_one();
    waitAwake(lock, [&] { return closing_ || next_ < count_; });
    posted_.wait(lock, [&] { return closing_ || next_ < count_; });
  }
}

void ThreadTeam::takeRanges(std::unique_lock<std::mutex>& lock, bool fromEnd) {
  while (next_ < count_) {
    const std::int64_t length = std::min(count_ - next_, rangeLength_);
    const std::int64_t begin = fromEnd ? count_ -= length : next_.fetch_add(length), end = begin + length;
    std::exception_ptr fault;
    ++running_;
    lock.unlock();
    try {
      (*work_)(begin, end);
      interruptionPoint();
    } catch (...) {
      fault = std::current_exception();
    }
    lockAwake(lock);
    --running_;
    if (!fault) continue;
    count_ = std::min(count_.load(), begin);  // Only a lower range can still matter.
    if (!fault_ || begin < faultAt_) std::tie(fault_, faultAt_) = std::tuple(fault, begin);
  }
}

}  // namespace tilestep
