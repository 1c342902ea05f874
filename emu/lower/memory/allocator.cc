// Tile memory. A buffer has one address on all its tiles. What is always live sits at the bottom. Each routine's
// buffers go above, first fit, in order of birth; one that is live across a call also goes above the callee's.

#include <algorithm>
#include <set>

#include "emu/lower/lower.h"

namespace tilestep::emu {
namespace {

/// The widest load.
constexpr Bytes alignment{8};

Bytes footprintOf(const Buffer& buffer) { return roundUp(buffer.bytes, alignment); }

Ints countsOf(const std::vector<Bytes>& figures) {
  Ints counts;
  for (const Bytes bytes : figures) counts.push_back(bytes.count());
  return counts;
}

/// A figure for each tile of a replica. Most routines touch one IPU, so an IPU's are only made when first asked for.
class TileFigures {
 public:
  TileFigures(const DeviceProgram& device, Bytes initial = {}) : tiles_(device.target.tile.count), initial_(initial) {}

  std::vector<Bytes>& operator[](std::int64_t ipu) { return byIpu_.try_emplace(ipu, tiles_, initial_).first->second; }
  std::span<Bytes> under(const Buffer& buffer) {
    return std::span((*this)[buffer.place.ipu]).subspan(buffer.tiles.first, buffer.tiles.count);
  }
  const std::map<std::int64_t, std::vector<Bytes>>& made() const { return byIpu_; }

 private:
  std::int64_t tiles_;
  Bytes initial_;
  std::map<std::int64_t, std::vector<Bytes>> byIpu_;
};

/// Orders everything that lifetimes are compared with: steps, calls, and the ends of loops and routines. Positions in
/// DeviceProgram::order cannot, since only steps have one.
using Moment = std::int64_t;

/// Both ends are included.
struct Lifetime {
  Moment first;
  Moment last;
};

struct LiveBuffer {
  const Buffer* buffer;
  Moment until;
};

/// An entry point or a called graph.
struct Routine {
  explicit Routine(const DeviceProgram& device) : top(device), peak(device) {}

  Lifetime whole{};
  std::vector<Lifetime> loops;
  std::vector<BufferId> buffers;
  /// When another routine's buffers are in use.
  std::set<std::pair<Moment, StepId>> calls;
  /// With its callees': the end of the highest buffer, and the most bytes that are live at once.
  TileFigures top;
  TileFigures peak;
};

class Allocator {
 public:
  explicit Allocator(DeviceProgram& device)
      : device_(device), floor_(device, roundUp(device.target.tile.reservedBytes, alignment)) {}

  void run() {
    for (const auto& [name, root] : device_.entries) traceRoutine(root);
    completeLifetimes();
    placeAlwaysLive();
    for (const StepId id : calleesFirst_) place(routines_.at(id));

    TileFigures peak(device_), top = floor_;
    for (const auto& [id, routine] : routines_) {
      for (const auto& [ipu, bytes] : routine.top.made()) raise(top[ipu], bytes);
      for (const auto& [ipu, bytes] : routine.peak.made()) raise(peak[ipu], bytes);
    }
    for (const std::int64_t ipu : range(device_.ipusPerReplica)) {
      for (Bytes& bytes : peak[ipu]) bytes += device_.target.tile.reservedBytes;
      device_.description.memory.push_back({countsOf(top[ipu]), countsOf(peak[ipu])});
    }
    for (const Buffer& buffer : device_.buffers) {
      for (std::int64_t tile = buffer.tiles.first; buffer.isAlwaysLive() && tile < buffer.tiles.end(); ++tile) {
        device_.description.memory[buffer.place.ipu].excludingGaps[tile] += buffer.bytes.count();
      }
    }
  }

 private:
  static void raise(std::span<Bytes> figures, std::span<const Bytes> to) {
    for (std::size_t i = 0; i < figures.size(); ++i) figures[i] = std::max(figures[i], to[i]);
  }

  /// Just before the next step, and just after the last one.
  Moment opening() { return addMoment(std::ssize(device_.order)); }
  Moment closing() { return addMoment(std::ssize(device_.order) - 1); }
  Moment addMoment(std::int64_t position) {
    positions_.push_back(position);
    return std::ssize(positions_) - 1;
  }

  void traceRoutine(StepId id) {
    const auto [entry, isNew] = routines_.try_emplace(id, device_);
    if (!isNew) return;
    entry->second.whole.first = opening();
    trace(id, id);
    entry->second.whole.last = closing();
    calleesFirst_.push_back(id);
  }

  void trace(StepId id, StepId routine) {
    const Step& step = device_[id];
    const Moment now = opening();
    if (step.is<Call>()) {
      routines_.at(routine).calls.emplace(now, step.children[0]);
      traceRoutine(step.children[0]);
      return;
    }
    const BufferUses uses = buffersOf(step);
    for (const BufferId buffer : uses.reads) touch(buffer, routine, now, leaving_);
    for (const BufferId buffer : uses.writes) touch(buffer, routine, now, arriving_);
    if (!step.places.empty() && !step.is<Probe, Branch>()) device_.order.push_back(id);

    for (const StepId child : step.children) trace(child, routine);
    if (step.is<Repeat>()) routines_.at(routine).loops.push_back({now, closing()});
  }

  /// A callee's buffer is touched by its callers too, who write its arguments and read its results.
  void touch(BufferId id, StepId routine, Moment now, std::set<BufferId>& ifForeign) {
    const Buffer& buffer = device_[id];
    if (buffer.isAlwaysLive()) return;
    if (buffer.routine == routine) {
      keepLive(id, now);
    } else {
      ifForeign.insert(id);
      routines_.at(routine).calls.emplace(now, buffer.routine);
    }
  }

  void keepLive(BufferId id, Moment moment) {
    const auto [entry, isNew] = lifetimes_.try_emplace(id, Lifetime{moment, moment});
    if (isNew) routines_.at(device_[id].routine).buffers.push_back(id);
    entry->second = {std::min(entry->second.first, moment), std::max(entry->second.last, moment)};
  }

  void completeLifetimes() {
    for (const BufferId argument : arriving_) keepLive(argument, routines_.at(device_[argument].routine).whole.first);
    for (const BufferId result : leaving_) keepLive(result, routines_.at(device_[result].routine).whole.last);
    for (auto& [id, life] : lifetimes_) {
      Buffer& buffer = device_[id];
      // What was there before a loop and is used in it must survive every trip.
      for (const Lifetime& loop : routines_.at(buffer.routine).loops) {
        if (life.first < loop.first && life.last > loop.first) life.last = std::max(life.last, loop.last);
      }
      buffer.firstLive = std::max<std::int64_t>(positions_[life.first], 0);
      buffer.lastLive = std::max(positions_[life.last], buffer.firstLive);
    }
  }

  void placeAlwaysLive() {
    std::vector<Buffer*> buffers;
    for (Buffer& buffer : device_.buffers) {
      if (buffer.isAlwaysLive() && buffer.tiles.count > 0) buffers.push_back(&buffer);
    }
    // The widest go first, so that each finds level ground.
    std::ranges::stable_sort(buffers, std::greater(), [](const Buffer* buffer) { return buffer->tiles.count; });
    for (Buffer* const buffer : buffers) {
      buffer->address = std::ranges::max(floor_.under(*buffer));
      std::ranges::fill(floor_.under(*buffer), buffer->address + footprintOf(*buffer));
    }
  }

  void place(Routine& routine) {
    std::ranges::stable_sort(routine.buffers, {}, [&](BufferId id) { return lifetimes_.at(id).first; });
    TileFigures liveBytes(device_);
    std::vector<LiveBuffer> live;  // By address.
    const auto retireBefore = [&](Moment moment) {
      std::erase_if(live, [&](const LiveBuffer& each) {
        if (each.until >= moment) return false;
        for (Bytes& bytes : liveBytes.under(*each.buffer)) bytes -= each.buffer->bytes;
        return true;
      });
    };
    auto call = routine.calls.begin();
    const auto countCallsBefore = [&](Moment moment) {
      for (; call != routine.calls.end() && call->first < moment; ++call) {
        retireBefore(call->first);
        addCallee(routine, routines_.at(call->second), liveBytes);
      }
    };

    for (const BufferId id : routine.buffers) {
      Buffer& buffer = device_[id];
      const Lifetime life = lifetimes_.at(id);
      countCallsBefore(life.first);
      retireBefore(life.first);
      buffer.address = firstFit(buffer, lowestAddress(buffer, life, routine), live);
      const auto addressOf = [](const LiveBuffer& each) { return each.buffer->address; };
      live.insert(std::ranges::upper_bound(live, buffer.address, {}, addressOf), {&buffer, life.last});
      for (Bytes& top : routine.top.under(buffer)) top = std::max(top, buffer.address + footprintOf(buffer));
      for (Bytes& bytes : liveBytes.under(buffer)) bytes += buffer.bytes;
      raise(routine.peak.under(buffer), liveBytes.under(buffer));
    }
    countCallsBefore(routine.whole.last);
  }

  static void addCallee(Routine& caller, const Routine& callee, TileFigures& liveBytes) {
    for (const auto& [ipu, top] : callee.top.made()) raise(caller.top[ipu], top);
    for (const auto& [ipu, peak] : callee.peak.made()) {
      std::vector<Bytes> both = peak;
      std::ranges::transform(both, liveBytes[ipu], both.begin(), std::plus());
      raise(caller.peak[ipu], both);
    }
  }

  Bytes lowestAddress(const Buffer& buffer, Lifetime life, const Routine& routine) {
    Bytes lowest = std::ranges::max(floor_.under(buffer));
    std::set<StepId> callees;
    for (auto call = routine.calls.lower_bound({life.first, {}});
         call != routine.calls.end() && call->first <= life.last; ++call) {
      TileFigures& top = routines_.at(call->second).top;
      if (top.made().contains(buffer.place.ipu) && callees.insert(call->second).second) {
        lowest = std::max(lowest, std::ranges::max(top.under(buffer)));
      }
    }
    return lowest;
  }

  static Bytes firstFit(const Buffer& buffer, Bytes address, const std::vector<LiveBuffer>& live) {
    for (const auto& [other, until] : live) {
      if (other->place.ipu != buffer.place.ipu || !other->tiles.overlaps(buffer.tiles)) continue;
      if (other->address >= address + footprintOf(buffer)) break;
      address = std::max(address, other->address + footprintOf(*other));
    }
    return address;
  }

  DeviceProgram& device_;
  TileFigures floor_;
  std::map<StepId, Routine> routines_;
  std::vector<StepId> calleesFirst_;
  std::map<BufferId, Lifetime> lifetimes_;
  Ints positions_;  ///< Of each moment, in DeviceProgram::order.
  std::set<BufferId> arriving_;
  std::set<BufferId> leaving_;
};

}  // namespace

void allocate(DeviceProgram& device) { Allocator(device).run(); }

}  // namespace tilestep::emu
