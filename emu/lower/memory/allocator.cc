// Tile memory. A buffer has one address on all its tiles. What is always live sits at the bottom. Each routine's
// buffers go above, first fit, in order of birth; one that is live across a call also goes above the callee's.

#include <algorithm>
#include <set>

#include "emu/lower/lower.h"

namespace tilestep::emu {
namespace {

/// The widest load.
constexpr std::int64_t alignment = 8;

std::int64_t footprintOf(const Buffer& buffer) { return roundUp(buffer.bytes, alignment); }

/// A figure for each tile of a replica. Most routines touch one IPU, so an IPU's are only made when first asked for.
class TileFigures {
 public:
  TileFigures(const DeviceProgram& device, std::int64_t initial)
      : tiles_(device.target.tile.count), initial_(initial) {}

  Ints& operator[](std::int64_t ipu) { return byIpu_.try_emplace(ipu, tiles_, initial_).first->second; }
  std::span<std::int64_t> under(const Buffer& buffer) {
    return std::span((*this)[buffer.place.ipu]).subspan(buffer.tiles.first, buffer.tiles.count);
  }
  const std::map<std::int64_t, Ints>& made() const { return byIpu_; }

 private:
  std::int64_t tiles_;
  std::int64_t initial_;
  std::map<std::int64_t, Ints> byIpu_;
};

/// An entry point or a called graph.
struct Routine {
  Routine(const DeviceProgram& device, std::int64_t start) : begin(start), top(device, 0), peak(device, 0) {}

  std::int64_t begin;
  std::int64_t end = 0;
  std::vector<BufferId> buffers;
  /// The positions at which another routine's buffers are in use.
  std::set<std::pair<std::int64_t, StepId>> calls;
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
    placeAlwaysLive();
    for (const StepId id : calleesFirst_) place(routines_.at(id));

    TileFigures peak(device_, 0), top = floor_;
    for (const auto& [id, routine] : routines_) {
      for (const auto& [ipu, bytes] : routine.top.made()) raise(top[ipu], bytes);
      for (const auto& [ipu, bytes] : routine.peak.made()) raise(peak[ipu], bytes);
    }
    for (const std::int64_t ipu : range(device_.ipusPerReplica)) {
      for (std::int64_t& bytes : peak[ipu]) bytes += device_.target.tile.reservedBytes;
      device_.description.memory.push_back({top[ipu], peak[ipu]});
    }
    for (const Buffer& buffer : device_.buffers) {
      for (std::int64_t tile = buffer.tiles.first; buffer.isAlwaysLive() && tile < buffer.tiles.end(); ++tile) {
        device_.description.memory[buffer.place.ipu].excludingGaps[tile] += buffer.bytes;
      }
    }
  }

 private:
  static void raise(std::span<std::int64_t> figures, std::span<const std::int64_t> to) {
    for (std::size_t i = 0; i < figures.size(); ++i) figures[i] = std::max(figures[i], to[i]);
  }

  std::int64_t now() const { return std::ssize(device_.order); }

  void traceRoutine(StepId id) {
    if (routines_.contains(id)) return;
    routines_.try_emplace(id, device_, now());
    trace(id, id);
    routines_.at(id).end = now();
    calleesFirst_.push_back(id);
  }

  void trace(StepId id, StepId routine) {
    const Step& step = device_[id];
    if (step.is<Call>()) {
      routines_.at(routine).calls.emplace(now(), step.children[0]);
      traceRoutine(step.children[0]);
      return;
    }
    const BufferUses uses = buffersOf(step);
    for (const BufferId buffer : uses.reads) touch(buffer, routine, leaving_);
    for (const BufferId buffer : uses.writes) touch(buffer, routine, arriving_);
    if (!step.places.empty() && !step.is<Probe, Branch>()) device_.order.push_back(id);

    const std::int64_t begin = now();
    for (const StepId child : step.children) trace(child, routine);
    if (!step.is<Repeat>()) return;
    // What was there before a loop and is used in it must survive every trip.
    for (const BufferId buffer : routines_.at(routine).buffers) {
      Buffer& used = device_[buffer];
      if (used.firstLive < begin && used.lastLive >= begin) used.lastLive = std::max(used.lastLive, now() - 1);
    }
  }

  /// A callee's buffer is touched by its callers too, who write its arguments and read its results.
  void touch(BufferId id, StepId routine, std::set<BufferId>& ifForeign) {
    Buffer& buffer = device_[id];
    if (buffer.isAlwaysLive()) return;
    if (buffer.routine != routine) {
      ifForeign.insert(id);
      routines_.at(routine).calls.emplace(now(), buffer.routine);
      return;
    }
    if (buffer.firstLive < 0) {
      buffer.firstLive = now();
      routines_.at(routine).buffers.push_back(id);
    }
    buffer.lastLive = now();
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

  /// Arguments are live from their routine's start, and results to its end.
  void addForeignUses(Routine& routine) {
    for (const std::set<BufferId>* foreign : {&arriving_, &leaving_}) {
      for (const BufferId id : *foreign) {
        Buffer& buffer = device_[id];
        if (&routines_.at(buffer.routine) != &routine) continue;
        if (buffer.firstLive < 0) {
          buffer.firstLive = buffer.lastLive = routine.begin;
          routine.buffers.push_back(id);
        }
        if (foreign == &arriving_) buffer.firstLive = routine.begin;
        if (foreign == &leaving_) buffer.lastLive = std::max(buffer.lastLive, routine.end - 1);
      }
    }
  }

  void place(Routine& routine) {
    addForeignUses(routine);
    std::ranges::stable_sort(routine.buffers, {}, [&](BufferId id) { return device_[id].firstLive; });
    TileFigures liveBytes(device_, 0);
    std::vector<Buffer*> live;  // By address.
    const auto retireBefore = [&](std::int64_t position) {
      std::erase_if(live, [&](const Buffer* buffer) {
        if (buffer->lastLive >= position) return false;
        for (std::int64_t& bytes : liveBytes.under(*buffer)) bytes -= buffer->bytes;
        return true;
      });
    };
    auto call = routine.calls.begin();
    const auto countCallsBefore = [&](std::int64_t position) {
      for (; call != routine.calls.end() && call->first < position; ++call) {
        retireBefore(call->first);
        addCallee(routine, routines_.at(call->second), liveBytes);
      }
    };

    for (const BufferId id : routine.buffers) {
      Buffer& buffer = device_[id];
      countCallsBefore(buffer.firstLive);
      retireBefore(buffer.firstLive);
      buffer.address = firstFit(buffer, lowestAddress(buffer, routine), live);
      live.insert(std::ranges::upper_bound(live, buffer.address, {}, &Buffer::address), &buffer);
      for (std::int64_t& top : routine.top.under(buffer)) top = std::max(top, buffer.address + footprintOf(buffer));
      for (std::int64_t& bytes : liveBytes.under(buffer)) bytes += buffer.bytes;
      raise(routine.peak.under(buffer), liveBytes.under(buffer));
    }
    countCallsBefore(routine.end + 1);
  }

  static void addCallee(Routine& caller, const Routine& callee, TileFigures& liveBytes) {
    for (const auto& [ipu, top] : callee.top.made()) raise(caller.top[ipu], top);
    for (const auto& [ipu, peak] : callee.peak.made()) {
      Ints both = peak;
      std::ranges::transform(both, liveBytes[ipu], both.begin(), std::plus());
      raise(caller.peak[ipu], both);
    }
  }

  std::int64_t lowestAddress(const Buffer& buffer, const Routine& routine) {
    std::int64_t lowest = std::ranges::max(floor_.under(buffer));
    std::set<StepId> callees;
    for (auto call = routine.calls.lower_bound({buffer.firstLive, {}});
         call != routine.calls.end() && call->first <= buffer.lastLive; ++call) {
      TileFigures& top = routines_.at(call->second).top;
      if (top.made().contains(buffer.place.ipu) && callees.insert(call->second).second) {
        lowest = std::max(lowest, std::ranges::max(top.under(buffer)));
      }
    }
    return lowest;
  }

  static std::int64_t firstFit(const Buffer& buffer, std::int64_t address, const std::vector<Buffer*>& live) {
    for (const Buffer* const other : live) {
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
  std::set<BufferId> arriving_;
  std::set<BufferId> leaving_;
};

}  // namespace

void allocate(DeviceProgram& device) { Allocator(device).run(); }

}  // namespace tilestep::emu
