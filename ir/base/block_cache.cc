#include "ir/base/block_cache.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <new>

namespace tilestep {
namespace {

constexpr std::size_t smallestKept = 1 << 17, mostKept = 1 << 26;
/// A vector that crosses a cache line takes twice as long to load. Aligning a small block costs more than that saves.
constexpr std::size_t smallestAligned = 1 << 12;
constexpr std::align_val_t line{64};

/// It never waits for its lock, which a forked child could find held for ever.
class BlockCache {
 public:
  /// The block of that size that was freed last, and so is likeliest to be in the processor's cache.
  void* take(std::size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return nullptr;
    const auto found = std::ranges::find(blocks_, bytes, &Block::bytes);
    if (found == blocks_.end()) return nullptr;
    void* const start = found->start;
    blocks_.erase(found);
    kept_ -= bytes;
    return start;
  }

  void give(void* start, std::size_t bytes) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) {
      ::operator delete(start, line);
      return;
    }
    blocks_.push_front({start, bytes});
    for (kept_ += bytes; kept_ > mostKept; blocks_.pop_back()) {
      ::operator delete(blocks_.back().start, line);
      kept_ -= blocks_.back().bytes;
    }
  }

 private:
  struct Block {
    void* start;
    std::size_t bytes;
  };

  std::mutex mutex_;
  std::deque<Block> blocks_;
  std::size_t kept_ = 0;
};

}  // namespace

std::shared_ptr<std::byte> allocateBlock(std::size_t bytes) {
  static BlockCache& cache = *new BlockCache;  // Never destroyed, since tensors may outlive any static object.
  const std::align_val_t alignment = bytes >= smallestAligned ? line : std::align_val_t{alignof(std::max_align_t)};
  const bool isKept = bytes >= smallestKept && bytes <= mostKept / 4;
  void* start = isKept ? cache.take(bytes) : nullptr;
  if (start == nullptr) start = ::operator new(bytes, alignment, std::nothrow);
  if (start == nullptr) return nullptr;
  return {static_cast<std::byte*>(start),
          [=](std::byte* freed) { isKept ? cache.give(freed, bytes) : ::operator delete(freed, alignment); }};
}

}  // namespace tilestep
