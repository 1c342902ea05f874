#include "emu/machine/host.h"

#include <algorithm>

#include "emu/device/timing_rules.h"

namespace tilestep::emu {

Cycles Host::rearranging(const Stream& stream) const {
  const Target& target = run_.device.target;
  const bool isAsked = stream.direction == Direction::ToDevice ? run_.options.rearrangeInputsOnHost
                                                               : run_.options.rearrangeOutputsOnHost;
  return isAsked ? occupancy(target, target.hostLink.rearrangeBytesPerSecond, Bytes{stream.type.bytes()}) : 0_cycles;
}

Cycles Host::begin(StreamId stream, std::int64_t replica) {
  const Stream& declared = run_.device.streams[stream.index];
  Cycles ready = run_.now();
  if (declared.prefetchDepth <= 0) {
    ready += run_.device.target.hostLink.turnaroundCycles;
    return declared.direction == Direction::ToDevice ? ready + rearranging(declared) : ready;
  }
  for (std::deque<Cycles>& refills = refills_[{stream, replica}]; std::ssize(refills) >= declared.prefetchDepth;
       refills.pop_front()) {
    ready = std::max(ready, refills.front());
  }
  return ready;
}

Cycles Host::end(StreamId stream) const {
  const Stream& declared = run_.device.streams[stream.index];
  if (declared.prefetchDepth > 0) return run_.now();
  const Cycles answered = run_.now() + run_.device.target.hostLink.turnaroundCycles;
  return declared.direction == Direction::ToHost ? answered + rearranging(declared) : answered;
}

void Host::release(StreamId stream, std::int64_t replica) {
  const Target& target = run_.device.target;
  const Stream& declared = run_.device.streams[stream.index];
  if (declared.prefetchDepth <= 0) return;
  Cycles work = rearranging(declared);
  if (declared.direction == Direction::ToDevice) {
    work += occupancy(target, target.hostLink.refillBytesPerSecond, Bytes{declared.type.bytes()});
  }
  std::deque<Cycles>& refills = refills_[{stream, replica}];
  refills.push_back((refills.empty() ? run_.now() : std::max(run_.now(), refills.back())) + work);
}

void Host::describe(Snapshot& snapshot) const {
  snapshot.note(std::ssize(refills_));
  for (const auto& [stream, refills] : refills_) {
    snapshot.note(std::ssize(refills));
    for (const Cycles ready : refills) snapshot.noteDeadline(ready);
  }
}

Tensor Host::load(const HostTransfer& transfer, std::int64_t replica) const {
  Tensor item = run_.hooks.load(transfer.stream, replica);
  checkHostValue(run_.device.streams[transfer.stream.index].name, transfer.data.type, item);
  return item;
}

void Host::store(const HostTransfer& transfer, std::int64_t replica, const Tensor& value) const {
  if (transfer.stream) {
    run_.hooks.store(transfer.stream, replica, value);
  } else {
    printValue(run_.hooks, transfer.printFormat, value);
  }
}

}  // namespace tilestep::emu
