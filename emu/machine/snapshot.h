#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "ir/base/units.h"

namespace tilestep::emu {

/// All that decides the machine's future in a timing-only run, as seen from one cycle. If a later snapshot differs only
/// in its counters, the machine will do what it did between the two again and again.
class Snapshot {
 public:
  explicit Snapshot(Cycles now) : now_(now) {}

  Cycles now() const { return now_; }

  // What must recur.
  void note(std::int64_t value) { state_.push_back(value); }
  void noteIdentity(const void* object) { note(reinterpret_cast<std::intptr_t>(object)); }
  void noteTime(Cycles when) { note((when - now_).count()); }
  /// A time to wait for, which is all one once it has passed.
  void noteDeadline(Cycles when) { noteTime(when < now_ ? now_ : when); }
  /// Some state is out of sight, so that nothing is known to recur.
  void hide() { isHidden_ = true; }

  // What may grow.
  void count(std::int64_t& total) { counters_.push_back({&total, total}); }
  void count(double& total) { estimates_.push_back({&total, total}); }
  /// The trips begun of a loop. Of a `nest` of loops only one may go on, while those inside it start afresh.
  void countTrips(std::int64_t& begun, std::int64_t all, const void* nest) {
    counters_.push_back({&begun, begun, all, nest});
  }
  /// Two counts, of which the machine asks which is greater.
  void compare(std::int64_t one, std::int64_t other) { races_.push_back({one, other}); }

  /// How many more times the period since `earlier` is sure to recur.
  std::int64_t repeatsAfter(const Snapshot& earlier) const;
  /// Moves the counters on by that many periods. The machine must still be as this snapshot found it.
  void repeat(const Snapshot& earlier, std::int64_t times) const;

 private:
  template <class Number>
  struct Counter {
    Number* place;
    Number value;
    Number limit = std::numeric_limits<Number>::max();
    const void* nest = nullptr;
  };
  struct Race {
    std::int64_t one;
    std::int64_t other;
  };

  Cycles now_;
  bool isHidden_ = false;
  std::vector<std::int64_t> state_;
  std::vector<Counter<std::int64_t>> counters_;
  std::vector<Counter<double>> estimates_;  ///< They decide nothing.
  std::vector<Race> races_;
};

}  // namespace tilestep::emu
