#include "emu/machine/tile_group.h"

#include <utility>

#include "emu/machine/clocked_chip.h"
#include "ir/base/error.h"
#include "ir/numerics/scalar_functions.h"

namespace tilestep::emu {

TileGroup::TileGroup(const sc_core::sc_module_name& name, Run& run, std::int64_t replica, Place place, StepId entry)
    : sc_module(name),
      run_(run),
      replica_(replica),
      place_(place),
      ipu_(run.ipuOf(replica, place.ipu)),
      barriersBefore_(run.device.ipusPerReplica),
      stepsInAll_(run.device[entry].stepCount) {
  memory.register_get_direct_mem_ptr(this, &TileGroup::grantMemory);
  computing_.finish = [this] {
    intervals_.back().end = now().count();
    computed_.notify(sc_core::SC_ZERO_TIME);
  };
  enter(run.device[entry]);
  SC_HAS_PROCESS(TileGroup);
  SC_METHOD(advance);
}

void TileGroup::advance() {
  run_.guard([&] {
    if (isWaiting_) leaveBarrier();
    while (true) {
      for (; !intervals_.empty() && Cycles{intervals_.back().end} == now(); intervals_.pop_back()) {
        lastEnd_ = now();
        for (traces::Recorder* const recorder : run_.recorders) recorder->record(intervals_.back());
      }
      if (!intervals_.empty()) {
        next_trigger(timeOf(Cycles{intervals_.back().end} - now()));
        return;
      }
      const Step* const step = nextStep();
      if (step == nullptr) return;
      reportProgress();
      if (step->isBarrier()) {
        arriveAt(*step);
        return;
      }
      compute(*step);
      if (computing_.tilesLeft > 0) {
        next_trigger(computed_);
        return;
      }
    }
  });
}

const Step* TileGroup::nextStep() {
  while (!cursors_.empty()) {
    Cursor& cursor = cursors_.back();
    if (cursor.next == cursor.end) {
      cursors_.pop_back();
      continue;
    }
    const std::int64_t child = cursor.step->is<Repeat>() ? 0 : cursor.next;
    const Step& step = run_.device[cursor.step->children[child]];
    ++cursor.next;
    if (!step.groups[groupIndex(place_)]) {
      // The others' barriers still count, since barriers complete in program order.
      for (std::size_t ipu = 0; ipu < barriersBefore_.size(); ++ipu) barriersBefore_[ipu] += step.barriersByIpu[ipu];
      stepsPassed_ += step.stepCount;
    } else if (step.places.empty()) {
      enter(step);
    } else {
      ++stepsPassed_;
      return &step;
    }
  }
  return nullptr;
}

void TileGroup::enter(const Step& step) {
  const auto* const repeat = step.as<Repeat>();
  cursors_.push_back({&step, 0, repeat != nullptr ? repeat->trips : std::ssize(step.children)});
}

void TileGroup::compute(const Step& step) {
  const DeviceProgram& device = run_.device;
  const SramWindow& sram = run_.hardware.sram(ipu_);
  const Windows own = [&](Place) { return sram; };
  if (const auto* probe = step.as<Probe>()) {
    if (run_.hooks.observe && run_.carriesData(step)) {
      run_.hooks.observe(probe->id, replica_, copyToHost(device, probe->value, own));
    }
    return;
  }
  intervals_.push_back({step.profileStep, ipu_, place_.tileSet == TileSet::Io, now().count(), now().count()});
  if (run_.options.clocked) {
    run_.chips[ipu_]->compute(step, computing_);
  } else {
    intervals_.back().end += step.cycles.count();
  }
  if (!run_.carriesData(step)) return;

  if (const auto* copy = step.as<LocalCopy>()) {
    for (const Transfer& transfer : copy->transfers) {
      if (run_.carriesData(transfer)) deliver(device, transfer, own, own, run_.team);
    }
    return;
  }
  std::optional<std::uint64_t> seed;
  if (run_.options.stochasticRounding) {
    // Replicas draw alike, so that their weights stay identical.
    const std::uint64_t count = run_.hardware.computeSetsRun[run_.groupOf(replica_, place_)]++,
                        key = run_.options.seed + groupIndex(place_) * 0x100000001U;
    seed = std::uint64_t{scalar::randomBits(2 * count, key >> 32U, key)} << 32U |
           scalar::randomBits(2 * count + 1, key >> 32U, key);
  }
  const ComputeSet& set = *step.as<ComputeSet>();
  std::vector<Tensor> tapped;
  try {
    tapped = runVertices(device, set, sram, seed, run_.team);
  } catch (const Error& error) {
    const traces::Operation& op = device.description.operations[step.operation];
    throw Error("{}: {}", describe(Origin{op.type, op.name, op.scope, op.file, op.line}), error.what());
  }
  for (std::size_t i = 0; run_.hooks.observe && i < tapped.size(); ++i) {
    run_.hooks.observe(set.taps[i].probe, replica_, tapped[i]);
  }
  if (run_.hardware.faults.afterCompute) run_.hardware.faults.afterCompute(step, ipu_, sram);
}

void TileGroup::arriveAt(const Step& step) {
  arrival_ = {&step, replica_, place_, &barriersBefore_, &release_};
  isWaiting_ = true;
  transact(sync[0], arrival_, now());
  next_trigger(release_);
}

void TileGroup::leaveBarrier() {
  isWaiting_ = false;
  const Step& step = *arrival_.step;
  std::int64_t previous = -1;
  for (const Place place : step.places) {
    if (std::exchange(previous, place.ipu) != place.ipu) ++barriersBefore_[place.ipu];
  }
  for (std::int64_t part = step.profileStepCount(); part-- > 0;) {
    intervals_.push_back({step.profileStep + part, ipu_, place_.tileSet == TileSet::Io, arrival_.times.at(part).count(),
                          arrival_.times.at(part + 1).count()});
  }
  if (step.is<Branch>()) {
    const std::int64_t arm = arrival_.isTaken ? 0 : 1;
    stepsPassed_ += run_.device[step.children[1 - arm]].stepCount;
    cursors_.push_back({&step, arm, arm + 1});
  }
}

void TileGroup::reportProgress() {
  // Any group may be the only one at work, so each reports; the share shown is the furthest of them.
  run_.shareDone = std::max(run_.shareDone, stepsPassed_ / stepsInAll_);
  constexpr std::int64_t timingOnlyInterval = 256;
  if (run_.hooks.progress &&
      (!run_.options.timingOnly || run_.options.clocked || ++run_.stepsBegun % timingOnlyInterval == 0)) {
    run_.hooks.progress(run_.shareDone);
  }
}

bool TileGroup::grantMemory(int /*initiator*/, tlm::tlm_generic_payload& payload, tlm::tlm_dmi& grant) {
  const SramWindow& sram = run_.hardware.sram(ipu_);
  const TileRange tiles = run_.device.tilesOf(place_.tileSet);
  *payload.get_extension<Carrier<SramWindow>>()->request = sram;
  grant.set_dmi_ptr(reinterpret_cast<unsigned char*>(sram.base));
  grant.set_end_address(tiles.end() * sram.tileStride - 1);
  grant.allow_read_write();
  return true;
}

}  // namespace tilestep::emu
