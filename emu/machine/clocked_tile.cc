#include "emu/machine/clocked_tile.h"

#include <algorithm>

#include "emu/device/timing_rules.h"
#include "ir/base/error.h"

namespace tilestep::emu {

Buses::Buses(const Target& target) : target_(target), depth_(longestFabricLatency(target).count() + 1) {
  constexpr std::int64_t mostSlots = std::int64_t{1} << 26;
  if (depth_ > mostSlots / target.tile.count) {
    throw Error("an exchange latency of {} cycles is too long for the clocked mode", depth_ - 1);
  }
  slots_.resize(depth_ * target.tile.count);
}

const Message* Buses::sample(std::int64_t sender, std::int64_t receiver) {
  const Cycles left = now() - fabricLatency(target_, receiver);
  return left >= 0_cycles && slot(sender, left).drivenAt == left ? slot(sender, left).word : nullptr;
}

Tile::Tile(const sc_core::sc_module_name& name, Run& run, Clock& clock, Buses& buses, std::int64_t index)
    : sc_module(name), run_(run), clock_(clock), buses_(buses), index_(index) {
  SC_HAS_PROCESS(Tile);
  SC_METHOD(onTick);
  sensitive << woken_;
  dont_initialize();
}

void Tile::violate(std::string_view rule) const {
  throw std::logic_error(
      fmt::format("internal error: in cycle {}, {} broke a rule of the hardware: {}", now(), name(), rule));
}

void Tile::begin(State state, Completion& completion) {
  if (state_ != Idle) violate("a tile either computes or exchanges");
  state_ = state;
  completion_ = &completion;
  ++completion.tilesLeft;
}

void Tile::compute(VertexCost vertex, Completion& completion) {
  begin(Supervising, completion);
  countdown_ = vertex.beforeWorkers(run_.device.target);
  issuesLeft_.assign(run_.device.target.tile.workers, vertex.workerIssues);
  slot_ = 0;
  woken_.notify(sc_core::SC_ZERO_TIME);
}

void Tile::exchange(Cycles start, Cycles barrier, std::vector<PortInstruction> sends,
                    std::vector<PortInstruction> receives, Completion& completion) {
  begin(Syncing, completion);
  countdown_ = barrier;
  exchangeCycle_ = {};
  std::ranges::sort(sends, {}, &PortInstruction::cycle);
  std::ranges::sort(receives, {}, &PortInstruction::cycle);
  sendPort_ = {.code = std::move(sends)};
  receivePort_ = {.code = std::move(receives)};
  woken_.notify(timeOf(start - now()));
}

void Tile::onTick() {
  run_.guard([&] {
    if (spendCycle()) {
      pins.state = state_;
      next_trigger(clock_.nextTick());
      return;
    }
    pins = {};
    state_ = Idle;
    if (--completion_->tilesLeft == 0) completion_->finish();
  });
}

bool Tile::spendCycle() {
  if (countdown_ > 0_cycles) {
    countdown_ -= 1_cycles;
    return true;
  }
  if (state_ == Supervising) state_ = Working;
  if (state_ == Syncing) state_ = Exchanging;
  return state_ == Working ? rotateBarrel() : moveWords();
}

/// Each worker has one slot of the rotation, whether or not the others use theirs.
bool Tile::rotateBarrel() {
  if (slot_ == 0 && std::ranges::max(issuesLeft_) == 0) return false;
  pins.slot = static_cast<int>(slot_);
  if (issuesLeft_[slot_] > 0) --issuesLeft_[slot_];
  if (++slot_ == std::ssize(issuesLeft_)) slot_ = 0;
  return true;
}

const Message* Tile::stepPort(Port& port, const char* rule) {
  for (; port.next < port.code.size() && port.code[port.next].cycle == exchangeCycle_; ++port.next) {
    if (port.wordsLeft > 0) violate(rule);
    port.current = port.code[port.next].message;
    port.wordsLeft = port.current->cycles.count();
  }
  if (port.wordsLeft == 0) return nullptr;
  --port.wordsLeft;
  return port.current;
}

bool Tile::moveWords() {
  if (sendPort_.isDone() && receivePort_.isDone()) return false;
  const Message* const sent = stepPort(sendPort_, "a tile sends one word a cycle");
  const Message* const expected = stepPort(receivePort_, "a tile hears one source at a time");
  if (sent != nullptr) buses_.drive(index_, sent);
  if (expected != nullptr && expected->sender != Message::self && buses_.sample(expected->sender, index_) != expected) {
    violate("a word is on the bus when its listener switches to it");
  }
  pins.sending = sent != nullptr;
  pins.hearing = expected == nullptr                 ? -1
                 : expected->sender == Message::self ? static_cast<int>(index_)
                                                     : expected->sender;
  exchangeCycle_ += 1_cycles;
  return true;
}

}  // namespace tilestep::emu
