#include "emu/machine/clocked/tile.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tilestep::emu {

void Tile::compute(Cycles supervisor, Ints issuesByWorker, Completion& completion) {
  begin(completion);
  state_ = Supervising;
  countdown_ = supervisor;
  issuesLeft_ = std::move(issuesByWorker);
  issuesLeft_.resize(run.device.target.tile.slots());
  slot_ = 0;
}

void Tile::sync(Cycles cycles, Completion& completion) {
  begin(completion);
  state_ = Syncing;
  countdown_ = cycles;
}

void Tile::exchange(const Step& step, Port sends, Port receives, Completion& completion) {
  begin(completion);
  state_ = Exchanging;
  step_ = &step;
  exchangeCycle_ = {};
  sendPort_ = std::move(sends);
  receivePort_ = std::move(receives);
}

bool Tile::spendCycle() {
  if (state_ == Supervising && countdown_ == 0_cycles) state_ = Working;
  pins = {.state = state_};
  if (countdown_ > 0_cycles) {
    countdown_ -= 1_cycles;
    return true;
  }
  if (state_ == Syncing) return false;
  if (state_ == Working ? rotateBarrel() : moveWords()) return true;
  pins = {};
  return false;
}

/// Each worker has one slot of the rotation, whether or not the others use theirs.
bool Tile::rotateBarrel() {
  if (slot_ == 0 && std::ranges::max(issuesLeft_) == 0) return false;
  pins.slot = static_cast<int>(slot_);
  pins.issuing = issuesLeft_[slot_] > 0;
  if (pins.issuing) --issuesLeft_[slot_];
  if (++slot_ == std::ssize(issuesLeft_)) slot_ = 0;
  return true;
}

bool Tile::moveWords() {
  if (sendPort_.isDone() && receivePort_.isDone()) return false;
  if (sendPort_.clashesAt(exchangeCycle_)) violate("a tile sends one word a cycle");
  if (receivePort_.clashesAt(exchangeCycle_)) violate("a tile hears one source at a time");
  if (const PortInstruction* const message = sendPort_.step(exchangeCycle_)) send(*message);
  if (const PortInstruction* const message = receivePort_.step(exchangeCycle_)) hear(*message);
  exchangeCycle_ += 1_cycles;
  return true;
}

void Tile::send(const PortInstruction& message) {
  pins.sending = true;
  if (message.sender == PortInstruction::offChip) return;
  const Target& target = run.device.target;
  const std::span<std::byte> bus = buses_.drive(index_, run.now());
  const bool needsPartner = message.bytesPerCycle > target.exchange.bytesPerCycle && (index_ ^ 1) < target.tile.count;
  if (bus.empty() || (needsPartner && buses_.drive(index_ ^ 1, run.now()).empty())) violate("a bus has one driver");
  if (message.source == nullptr || sendPort_.lanes().empty()) return;

  for (const Port::Lane& lane : sendPort_.lanes()) bus[lane.wire] = message.source[lane.source];
  const std::size_t first = sendPort_.lanes().front().wire, end = sendPort_.lanes().back().wire + 1;
  if (run.hardware.faults.onBus) run.hardware.faults.onBus(*step_, bus.subspan(first, end - first));
  std::memcpy(&pins.word, bus.data(), std::min(end, sizeof pins.word));
}

void Tile::hear(const PortInstruction& message) {
  pins.hearing = message.sender >= 0 ? message.sender : static_cast<int>(index_);
  std::span<const std::byte> bus;
  if (message.sender >= 0) {
    bus = buses_.sample(message.sender, index_, run.now());
    if (bus.empty()) violate("a word is on the bus when its listener switches to it");
  }
  if (message.target == nullptr) return;
  for (const Port::Lane& lane : receivePort_.lanes()) {
    message.target[lane.target] = message.sender == Message::self ? message.source[lane.source] : bus[lane.wire];
  }
}

}  // namespace tilestep::emu
