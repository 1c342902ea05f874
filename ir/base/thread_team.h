#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tilestep {

/// Host threads that share out the tiles of a step, or the parts of an op. They last for one run, so that a process may
/// fork between runs.
class ThreadTeam {
 public:
  /// As many as TILESTEP_THREADS says, or else one for each core.
  ThreadTeam();
  explicit ThreadTeam(std::int64_t size) : size_(size) {}
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ~ThreadTeam();

  using Work = std::function<void(std::int64_t begin, std::int64_t end)>;

  /// Calls `work` on ranges that cover [0, count) once. `bytes` says roughly how much there is to do in all; a little
  /// is not worth waking a thread for. Of several exceptions, that of the lowest range is thrown.
  void share(std::int64_t count, std::int64_t bytes, const Work& work);

 private:
  void serve();
  /// The caller works from the start and the helpers from the end, so that each tends to find its data in its own
  /// cache.
  void takeRanges(std::unique_lock<std::mutex>& lock, bool fromEnd);

  std::int64_t size_;
  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  const Work* work_ = nullptr;
  std::int64_t rangeLength_ = 0;
  // These change under the lock, and threads that wait awake read them without it.
  std::atomic<std::int64_t> next_ = 0;
  std::atomic<std::int64_t> count_ = 0;
  std::atomic<std::int64_t> running_ = 0;
  std::atomic<bool> closing_ = false;
  std::exception_ptr fault_;
  std::int64_t faultAt_ = 0;
};

}  // namespace tilestep
