// The room that a program's code takes on each tile. The sizes follow the vendor compiler's reports on BERT-Large
// (PopLiner), and the exchange's instruction set (ipu-stack); docs/calibration.md compares the totals.

#include <algorithm>
#include <functional>
#include <set>

#include "emu/lower/lower.h"

namespace tilestep::emu {
namespace {

using traces::BufferKind;

/// A sixth of the 3,168 bytes that the smallest of programs has.
constexpr Bytes stackPerWorker{528};
/// The control code of the smallest of programs.
constexpr Bytes startUpCode{700};

// Control code, fitted to one layer of BERT-Large. An add, with one exchange and one compute set, has 24 bytes there.
constexpr Bytes computeControl{16};   ///< On the tiles that have a vertex.
constexpr Bytes exchangeControl{12};  ///< On every tile of the group, since all must pass the barrier.
constexpr Bytes jumpControl{8};       ///< A call, or the head of a loop or branch.

/// A pointer or a size in a vertex's state, and an instruction of the exchange.
constexpr Bytes word{4};
/// Fitted. The chip takes an instruction for each message, but the vendor's compiler aligns the blocks of neighbouring
/// ops, so that one of its messages does the work of several of the pieces that lowering cuts a box into here.
constexpr std::int64_t piecesPerInstruction = 8;
/// A tile's part in a stream copy, beside one header for each packet. Assumed.
constexpr Bytes hostCopyCode{32};
/// The copy vertex; assumed to be like an add's.
constexpr Bytes copyVertexCode{260};

/// Tells equal steps from others.
using Signature = std::tuple<std::string, Layout, std::vector<const TransferPlan*>, std::vector<Place>>;

Signature signatureOf(const Step& step) {
  if (const auto* set = step.as<ComputeSet>()) return {set->vertex->name(), set->grid, {}, step.places};
  std::string directions;
  std::vector<const TransferPlan*> plans;
  if (const auto* copy = step.as<StreamCopy>()) {
    for (const HostTransfer& transfer : copy->transfers) {
      directions += transfer.toDevice() ? '<' : '>';
      plans.push_back(transfer.data.transfer.plan.get());
    }
  } else {
    for (const Transfer& transfer : *transfersOf(step)) plans.push_back(transfer.plan.get());
  }
  return {std::move(directions), Layout{}, std::move(plans), step.places};
}

class CodeCounter {
 public:
  explicit CodeCounter(DeviceProgram& device) : device_(device), target_(device.target) {}

  void run() {
    for (const std::int64_t ipu : range(device_.ipusPerReplica)) {
      std::ranges::fill(segment(ipu, BufferKind::Stack, "stacks"), target_.tile.workers * stackPerWorker);
      add(control(ipu), {0, target_.tile.count}, startUpCode);
    }
    for (const Step& step : device_.steps) {
      if (!step.is<Repeat, Branch, Call>()) continue;
      for (const std::int64_t ipu : range(device_.ipusPerReplica)) {
        add(control(ipu), {0, target_.tile.count}, jumpControl);
      }
    }
    const std::set<StepId> loaded = countLoadedCode();
    for (const StepId id : device_.order) {
      if (!loaded.contains(id)) count(device_[id]);
    }
    endRuns();
    for (const std::int64_t ipu : range(device_.ipusPerReplica)) addReserve(ipu);
    for (auto& [key, byTile] : segments_) {
      const auto& [ipu, kind, name] = key;
      device_.code.push_back({name, kind, ipu, std::move(byTile)});
    }
  }

 private:
  using Tiles = std::vector<Bytes>;

  /// The latest steps of a tile group that repeat earlier ones.
  struct Repetition {
    std::int64_t previous = -1;  ///< The kind of its last step.
    std::vector<const Step*> steps;
  };

  Tiles& segment(std::int64_t ipu, BufferKind kind, std::string name) {
    return segments_.try_emplace({ipu, kind, std::move(name)}, target_.tile.count).first->second;
  }
  Tiles& control(std::int64_t ipu) { return segment(ipu, BufferKind::ControlCode, "control code"); }
  Tiles& state(std::int64_t ipu) { return segment(ipu, BufferKind::VertexState, "vertex state"); }

  static void add(Tiles& all, TileRange tiles, Bytes each) {
    for (Bytes& bytes : std::span(all).subspan(tiles.first, tiles.count)) bytes += each;
  }
  void addControl(const Step& step, Bytes each) {
    for (const Place place : step.places) add(control(place.ipu), device_.tilesOf(place.tileSet), each);
  }

  /// Counts each body whose code is loaded by itself, and returns their steps on the IPUs that load them.
  std::set<StepId> countLoadedCode() {
    std::set<StepId> all;
    for (const Step& call : device_.steps) {
      if (!call.is<Call>() || !call.as<Call>()->code) continue;
      Bytes& size = device_.loadedCode[device_[call.children[0]].name];
      const Place place = device_[call.as<Call>()->code].place;
      CodeCounter own(device_);
      const std::function<void(StepId)> visit = [&](StepId id) {
        const Step& step = device_[id];
        if (step.places == std::vector{place} && !step.is<Probe, Branch>() && all.insert(id).second) own.count(step);
        if (!step.is<Call>()) std::ranges::for_each(step.children, visit);
      };
      visit(call.children[0]);
      own.endRuns();
      size = std::max(size, std::ranges::max(own.totalOn(place.ipu)));
    }
    return all;
  }

  /// A run of steps that has been seen before is outlined, if it is worth that: it then costs one call.
  void count(const Step& step) {
    if (!device_.sharesCode) return countAlone(step);
    const auto [entry, isNew] = seen_.try_emplace(signatureOf(step), std::ssize(seen_));
    Repetition& run = repetitions_[step.places[0]];
    const bool continuesRun = !successions_.emplace(run.previous, entry->second).second;
    if (isNew || !continuesRun) endRun(run);
    run.previous = entry->second;
    if (isNew) return countAlone(step);
    run.steps.push_back(&step);
  }

  /// As in PopART, a product, a reduction, a collective or a transfer is worth 1,000, and any other vertex 0.1.
  void endRun(Repetition& run) {
    double worth = 0;
    for (const Step* const step : run.steps) {
      const auto* const set = step->as<ComputeSet>();
      const bool isHeavy =
          set != nullptr ? !set->vertex->joinedCost(target_, set->grid.block) : step->is<LinkExchange, StreamCopy>();
      worth += isHeavy ? 1000 : set != nullptr ? 0.1 : 0;
    }
    if (!run.steps.empty() && worth >= device_.leastSharedWorth) {
      addControl(*run.steps[0], jumpControl);
    } else {
      for (const Step* const step : run.steps) countAlone(*step);
    }
    run.steps.clear();
  }

  void endRuns() {
    for (auto& [place, run] : repetitions_) endRun(run);
  }

  void countAlone(const Step& step) {
    if (const auto* set = step.as<ComputeSet>()) {
      countVertices(*set, step.places[0].ipu);
    } else if (const auto* copy = step.as<LocalCopy>()) {
      countCopies(*copy, step.places[0].ipu);
    } else {
      addControl(step, exchangeControl);
      if (step.is<StreamCopy>()) {
        countPackets(*step.as<StreamCopy>(), step.places[0].ipu);
      } else {
        for (const Transfer& transfer : *transfersOf(step)) countMessages(transfer, step.is<LinkExchange>());
      }
    }
  }

  /// The state has a pointer for each operand, and a size for each loop.
  void countVertices(const ComputeSet& set, std::int64_t ipu) {
    const TileRange tiles = set.grid.tiles();
    const std::int64_t loops = std::ranges::count_if(set.grid.block, [](std::int64_t size) { return size > 1; });
    add(state(ipu), tiles, word * (std::ssize(set.inputs) + std::ssize(set.outputs) + loops));
    add(control(ipu), tiles, computeControl);
    const Bytes size = set.vertex->codeBytes();
    for (Bytes& bytes :
         std::span(segment(ipu, BufferKind::VertexCode, set.vertex->name())).subspan(tiles.first, tiles.count)) {
      bytes = std::max(bytes, size);
    }
  }

  /// The state has a descriptor for each patch.
  void countCopies(const LocalCopy& copy, std::int64_t ipu) {
    Tiles &code = segment(ipu, BufferKind::VertexCode, "copy"), &descriptors = state(ipu), &controls = control(ipu);
    for (const std::int64_t tile : range(target_.tile.count)) {
      std::int64_t patches = 0;
      for (const Transfer& transfer : copy.transfers) patches += transfer.plan->messagesHeardByTile[tile];
      if (patches == 0) continue;
      code[tile] = copyVertexCode;
      descriptors[tile] += word * (2 + patches);
      controls[tile] += computeControl;
    }
  }

  /// Senders and listeners both have instructions.
  void countMessages(const Transfer& transfer, bool crossesLinks) {
    const auto addInstructions = [&](BufferId buffer, const Ints& counts) {
      const std::int64_t ipu = device_[buffer].place.ipu;
      if (device_.sharesCode && !counted_.emplace(&counts, ipu).second) return;
      Tiles& code = crossesLinks ? segment(ipu, BufferKind::LinkExchangeCode, "link exchange code")
                                 : segment(ipu, BufferKind::ExchangeCode, "exchange code");
      for (std::size_t tile = 0; tile < counts.size(); ++tile) {
        code[tile] += word * ceilDiv(counts[tile], piecesPerInstruction);
      }
    };
    addInstructions(transfer.target, transfer.plan->messagesHeardByTile);
    const auto source = std::ranges::find_if(transfer.sources, [](const Source& each) { return bool(each.buffer); });
    if (source != transfer.sources.end()) addInstructions(source->buffer, transfer.plan->messagesSentByTile);
  }

  void countPackets(const StreamCopy& copy, std::int64_t ipu) {
    const Target::HostLink& link = target_.hostLink;
    Tiles& code = segment(ipu, BufferKind::HostExchangeCode, "host exchange code");
    for (const HostTransfer& transfer : copy.transfers) {
      const Bytes packet = transfer.toDevice() ? link.readPacketBytes : link.writePacketBytes;
      for (std::size_t tile = 0; const Bytes payload : transfer.data.transfer.plan->sentBytesByTile) {
        if (payload > 0_bytes) code[tile] += hostCopyCode + ceilDiv(payload, packet) * link.packetHeaderBytes;
        ++tile;
      }
    }
  }

  Tiles totalOn(std::int64_t ipu) const {
    Tiles total(target_.tile.count);
    for (const auto& [key, byTile] : segments_) {
      if (std::get<0>(key) == ipu) std::ranges::transform(total, byTile, total.begin(), std::plus());
    }
    return total;
  }

  /// Makes up what the tile with the most code lacks of the target's reserve.
  void addReserve(std::int64_t ipu) {
    if (const Bytes spare = target_.tile.reservedBytes - std::ranges::max(totalOn(ipu)); spare > 0_bytes) {
      std::ranges::fill(segment(ipu, BufferKind::Reserved, "reserved"), spare);
    }
  }

  DeviceProgram& device_;
  const Target& target_;
  std::map<std::tuple<std::int64_t, BufferKind, std::string>, Tiles> segments_;
  std::map<Signature, std::int64_t> seen_;  ///< Numbers the kinds of step.
  std::map<Place, Repetition> repetitions_;
  std::set<std::pair<std::int64_t, std::int64_t>> successions_;
  std::set<std::pair<const Ints*, std::int64_t>> counted_;  ///< Equal transfers share code in any exchange.
};

}  // namespace

void countCode(DeviceProgram& device) { CodeCounter(device).run(); }

}  // namespace tilestep::emu
