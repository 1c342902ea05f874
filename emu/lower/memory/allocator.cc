// Tile memory. A buffer has one address on all its tiles. The stacks and what is always live sit at the bottom. Each
// routine's buffers go above, first fit, largest first; one that is live across a call also goes above the callee's.
// A tile's code comes last.

#include <algorithm>
#include <set>

#include "emu/lower/lower.h"

namespace tilestep::emu {
namespace {

Ints countsOf(const std::vector<Bytes>& figures) {
  Ints counts;
  for (const Bytes bytes : figures) counts.push_back(bytes.count());
  return counts;
}

/// A figure for each tile of a replica. Most routines touch one IPU, so an IPU's are only made when first asked for.
class TileFigures {
 public:
  explicit TileFigures(const DeviceProgram& device) : tiles_(device.target.tile.count) {}

  std::vector<Bytes>& operator[](std::int64_t ipu) { return byIpu_.try_emplace(ipu, tiles_).first->second; }
  std::span<Bytes> under(const Buffer& buffer) {
    return std::span((*this)[buffer.place.ipu]).subspan(buffer.tiles.first, buffer.tiles.count);
  }
  const std::map<std::int64_t, std::vector<Bytes>>& made() const { return byIpu_; }

 private:
  std::int64_t tiles_;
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

/// The buffers of a routine that have addresses, by when they are live.
class Calendar {
 public:
  void add(const Buffer& buffer, Lifetime life) {
    for (Moment page = life.first / pageLength; page <= life.last / pageLength; ++page) {
      pages_[{buffer.place, page}].emplace_back(&buffer, life);
    }
  }

  /// The lowest address from `address` up at which the buffer meets no other.
  Bytes firstFit(const Buffer& buffer, Lifetime life, Bytes address) {
    std::vector<std::pair<Bytes, Bytes>> taken;
    for (Moment page = life.first / pageLength; page <= life.last / pageLength; ++page) {
      for (const auto& [other, its] : pages_[{buffer.place, page}]) {
        // A pair that shares several pages is counted on the first.
        const Moment meeting = std::max(life.first, its.first);
        if (meeting <= std::min(life.last, its.last) && meeting / pageLength == page &&
            other->tiles.overlaps(buffer.tiles)) {
          taken.emplace_back(other->address, other->address + other->footprint());
        }
      }
    }
    std::ranges::sort(taken);
    for (const auto& [start, end] : taken) {
      if (start >= address + buffer.footprint()) break;
      address = std::max(address, end);
    }
    return address;
  }

 private:
  static constexpr Moment pageLength = 256;

  std::map<std::pair<Place, Moment>, std::vector<std::pair<const Buffer*, Lifetime>>> pages_;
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
  explicit Allocator(DeviceProgram& device) : device_(device), floor_(device) {}

  void run() {
    for (const auto& [name, root] : device_.entries) traceRoutine(root);
    completeLifetimes();
    countCode(device_);
    placeAlwaysLive();
    for (const StepId id : calleesFirst_) {
      countLiveBytes(routines_.at(id));
      place(routines_.at(id));
    }

    TileFigures peak(device_), top = floor_;
    for (const auto& [id, routine] : routines_) {
      for (const auto& [ipu, bytes] : routine.top.made()) raise(top[ipu], bytes);
      for (const auto& [ipu, bytes] : routine.peak.made()) raise(peak[ipu], bytes);
    }
    for (const CodeSegment& segment : device_.code) {
      add(peak[segment.ipu], segment.byTile);
      if (!segment.isAtBottom()) add(top[segment.ipu], segment.byTile);
    }
    for (const std::int64_t ipu : range(device_.ipusPerReplica)) {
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

  static void add(std::span<Bytes> figures, std::span<const Bytes> more) {
    std::ranges::transform(figures, more, figures.begin(), std::plus());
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
      if (const BufferId code = step.as<Call>()->code) touch(code, routine, closing(), leaving_);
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
    for (CodeSegment& segment : device_.code) {
      if (!segment.isAtBottom()) continue;
      segment.address = floor_[segment.ipu][0];
      std::ranges::fill(floor_[segment.ipu], roundUp(segment.address + segment.byTile[0], Buffer::alignment));
    }
    std::vector<Buffer*> buffers;
    for (Buffer& buffer : device_.buffers) {
      if (buffer.isAlwaysLive() && buffer.tiles.count > 0) buffers.push_back(&buffer);
    }
    // The widest go first, so that each finds level ground.
    std::ranges::stable_sort(buffers, std::greater(), [](const Buffer* buffer) { return buffer->tiles.count; });
    for (Buffer* const buffer : buffers) {
      buffer->address = std::ranges::max(floor_.under(*buffer));
      std::ranges::fill(floor_.under(*buffer), buffer->address + buffer->footprint());
    }
  }

  void countLiveBytes(Routine& routine) {
    std::ranges::stable_sort(routine.buffers, {}, [&](BufferId id) { return lifetimes_.at(id).first; });
    TileFigures liveBytes(device_);
    std::multimap<Moment, const Buffer*> live;  // By last moment.
    const auto retireBefore = [&](Moment moment) {
      for (; !live.empty() && live.begin()->first < moment; live.erase(live.begin())) {
        for (Bytes& bytes : liveBytes.under(*live.begin()->second)) bytes -= live.begin()->second->bytes;
      }
    };
    auto call = routine.calls.begin();
    const auto countCallsBefore = [&](Moment moment) {
      for (; call != routine.calls.end() && call->first < moment; ++call) {
        retireBefore(call->first);
        addCallee(routine, routines_.at(call->second), liveBytes);
      }
    };

    for (const BufferId id : routine.buffers) {
      const Buffer& buffer = device_[id];
      const Lifetime life = lifetimes_.at(id);
      countCallsBefore(life.first);
      retireBefore(life.first);
      live.emplace(life.last, &buffer);
      for (Bytes& bytes : liveBytes.under(buffer)) bytes += buffer.bytes;
      raise(routine.peak.under(buffer), liveBytes.under(buffer));
    }
    countCallsBefore(routine.whole.last);
  }

  void place(Routine& routine) {
    std::ranges::stable_sort(routine.buffers, std::greater(), [&](BufferId id) { return device_[id].footprint(); });
    Calendar placed;
    for (const BufferId id : routine.buffers) {
      Buffer& buffer = device_[id];
      const Lifetime life = lifetimes_.at(id);
      buffer.address = placed.firstFit(buffer, life, lowestAddress(buffer, life, routine));
      placed.add(buffer, life);
      for (Bytes& top : routine.top.under(buffer)) top = std::max(top, buffer.address + buffer.footprint());
    }
  }

  static void addCallee(Routine& caller, const Routine& callee, TileFigures& liveBytes) {
    for (const auto& [ipu, top] : callee.top.made()) raise(caller.top[ipu], top);
    for (const auto& [ipu, peak] : callee.peak.made()) {
      std::vector<Bytes> both = peak;
      add(both, liveBytes[ipu]);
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
