#include "emu/machine/clocked/port.h"

#include <algorithm>
#include <utility>

#include "emu/device/timing_rules.h"

namespace tilestep::emu {

Port::Port(std::vector<PortInstruction> code) : code_(std::move(code)) {
  std::ranges::sort(code_, {}, &PortInstruction::cycle);
}

bool Port::clashesAt(Cycles cycle) const {
  const std::size_t second = next_ + (current_ == nullptr ? 1 : 0);
  return second < code_.size() && code_[second].cycle <= cycle;
}

const PortInstruction* Port::step(Cycles cycle) {
  if (current_ == nullptr) {
    if (next_ == code_.size() || code_[next_].cycle != cycle) return nullptr;
    current_ = &code_[next_++];
    index_.assign(current_->pattern->loops().size(), 0);
    source_ = target_ = 0;
    hasBytes_ = true;
  }
  lanes_.clear();
  for (std::int64_t wire = 0; wire < current_->bytesPerCycle.count() && (hasBytes_ || padding_ > 0); ++wire) {
    if (padding_ > 0) {
      --padding_;
    } else {
      lanes_.push_back({source_ + byteInPiece_, target_ + byteInPiece_, static_cast<std::size_t>(wire)});
      hasBytes_ = advance();
    }
  }
  return hasBytes_ || padding_ > 0 ? current_ : std::exchange(current_, nullptr);
}

bool Port::advance() {
  const StridedCopy& pattern = *current_->pattern;
  ++bytesInRun_;
  if (++byteInPiece_ < pattern.runBytes()) return true;
  byteInPiece_ = 0;

  const std::span<const StridedCopy::Loop> loops = pattern.loops();
  std::int64_t loop = std::ssize(loops) - 1;
  for (; loop >= 0 && ++index_[loop] == loops[loop].count; --loop) {
    index_[loop] = 0;
    source_ -= (loops[loop].count - 1) * loops[loop].sourceStride;
    target_ -= (loops[loop].count - 1) * loops[loop].targetStride;
  }
  if (loop >= 0) {
    source_ += loops[loop].sourceStride;
    target_ += loops[loop].targetStride;
  }
  // Copies of one element that land side by side share their words.
  const bool repeats = loop >= 0 && loop + 1 == std::ssize(loops) && loops[loop].sourceStride == 0 &&
                       pattern.runBytes() == current_->elementBytes && loops[loop].targetStride == pattern.runBytes();
  if (!repeats) {
    const Bytes run{std::exchange(bytesInRun_, 0)};
    padding_ = (roundUp(run, wordBytes) - run).count();
  }
  return loop >= 0;
}

}  // namespace tilestep::emu
