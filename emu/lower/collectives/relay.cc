#include "emu/lower/collectives/relay.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "emu/device/timing_rules.h"

namespace tilestep::emu {

Relay::Relay(Emitter& emitter, Circuit& circuit, Itinerary itinerary, Combining combining, std::int64_t width)
    : emitter_(emitter), circuit_(circuit), itinerary_(std::move(itinerary)), combining_(combining), width_(width) {
  // Pieces of whole packets waste least of the links, so a tile holds a little more than an even share for those.
  const Target& target = emitter.device.target;
  const Bytes spare = std::min(emitter.storage.prefersEvenLayouts ? 1_KiB : 8_KiB, target.tile.memoryBytes / 32);
  const Bytes element{bytesOf(combining.dtype)}, grain = std::max(element, wordBytes);
  const Bytes lane = ceilDiv(width, itinerary_.lanes) * element;
  const Bytes even = grain * ceilDiv(lane, grain * emitter.tiles().count);
  const Bytes most = std::min(roundUp(even, target.ipuLink.packetBytes), even + spare / itinerary_.pieces());
  tiles_ = {emitter.tiles().first, ceilDiv(lane, most.count() / grain.count() * grain)};
  pieceBytes_ = grain * ceilDiv(lane, grain * tiles_.count);
  pieceElements_ = ceilDiv(pieceBytes_, element);
}

double Relay::cyclesOnLinks(double limit) const {
  const Target& target = emitter_.device.target;
  double cycles = 0;
  for (const Itinerary::Round& round : itinerary_.rounds) {
    std::map<std::int64_t, Bytes> wireBytes;
    Bytes throughPort;
    double onLinks = 0;
    for (const Itinerary::Move& move : round) {
      wireBytes[move.shift] += tiles_.count * packetsOf(target, move.pieces * pieceBytes_).wireBytes;
      throughPort += move.pieces * pieceBytes_;
      // Each new shift has routes to find, so a round with many looks at its total as it grows.
      if (&move != &round.back() && !std::has_single_bit(wireBytes.size())) continue;
      onLinks = circuit_.cyclesOnLinks(wireBytes);
      if (cycles + onLinks > limit) return cycles + onLinks;
    }
    const Cycles inPorts = cyclesToMove(throughPort, target.exchange.bytesPerCycle) + target.ipuLink.railCycles;
    cycles += target.sync.externalCycles.real() + std::max(onLinks, inPorts.real());
  }
  return cycles;
}

double Relay::cyclesToCombine(bool isLocally) const {
  const Target& target = emitter_.device.target;
  Cycles cycles;
  for (std::vector<Fold>& folds : isLocally ? std::vector(1, localFolds()) : foldsByRound()) {
    const auto vertex = foldVertex(combining_.combiner, combining_.dtype, pieceElements_, std::move(folds));
    cycles += vertex->cost(target, {1}).total(target);
  }
  return cycles.real();
}

Layout Relay::layoutOf(bool isWhole) const {
  const std::int64_t size = itinerary_.size, columns = itinerary_.lanes * pieceElements_;
  return isWhole ? Layout::rowMajor({size, tiles_.count * columns}, {size, columns}, tiles_.first)
                 : Layout::rowMajor({tiles_.count * columns}, {columns}, tiles_.first);
}

void Relay::allocate(BufferId replicaIndex) {
  replicaIndex_ = replicaIndex;
  const Layout layout = emitter_.storage.uncrowded(emitter_.place(), layoutOf(true));
  tiles_ = layout.tiles();
  rows_ = emitter_.storage.addBlocks(emitter_.label, emitter_.place(), layout, bytesOf(combining_.dtype))->buffer;
}

void Relay::load(const View& values) {
  const Layout layout = layoutOf(values->rank() == 2);
  Ints none(layout.shape.size(), 0), after = none;
  after.back() = layout.shape.back() - values->shape.back();
  emitter_.copyInto(pad(values, Tensor::zeros({combining_.dtype, {}}), none, after, none),
                    blocksView(rows_, layout, values->elementBytes));
}

View Relay::contents(bool isWhole) const {
  const View all = blocksView(rows_, layoutOf(isWhole), bytesOf(combining_.dtype));
  return sliceAxis(all, all->rank() - 1, 0, width_);
}

void Relay::compute(std::shared_ptr<const Vertex> vertex, VertexOperand other) {
  const std::string name = vertex->name();
  ComputeSet set{std::move(vertex), Layout::rowMajor({tiles_.count}, {1}, tiles_.first), {{rows_}, other}, {rows_}};
  emitter_.append({.action = std::move(set), .places = {emitter_.place()}}, name);
}

void Relay::permute(bool isUndone) {
  const auto sources = [groups = circuit_.groups, ring = circuit_.ring, lanes = itinerary_.lanes,
                        contents = itinerary_.contents](std::int64_t replica) {
    Ints pieces = contents;
    for (std::int64_t& piece : pieces) {
      piece = ring->after(groups.rankOf(replica), piece / lanes) * lanes + piece % lanes;
    }
    return pieces;
  };
  compute(permutationVertex(itinerary_.pieces(), pieceBytes_, sources, isUndone), {replicaIndex_});
}

void Relay::loadRows(const View& rows) {
  load(rows);
  permute(false);
}

View Relay::rows() {
  permute(true);
  return contents(true);
}

void Relay::loadFirstRow(const View& row) { load(row); }
View Relay::firstRow() const { return contents(false); }

/// A sum travels divided by the power of two that its number of terms rounds up to, which is exact and keeps it in
/// range. The last fold puts the divisor right.
void Relay::weigh(Fold& fold, const Ints& counts) const {
  if (!combining_.isMean) return;
  const auto divisorOf = [](std::uint64_t count) { return static_cast<double>(std::bit_ceil(count)); };
  const std::int64_t total = std::reduce(counts.begin(), counts.end());
  fold.own.weight = divisorOf(counts[0]) / divisorOf(total);
  for (std::size_t i = 1; i < counts.size(); ++i) fold.others[i - 1].weight = divisorOf(counts[i]) / divisorOf(total);
  if (total == itinerary_.size) fold.divisor = static_cast<double>(total) / divisorOf(total);
}

std::vector<std::vector<Fold>> Relay::foldsByRound() const {
  std::vector<std::vector<Fold>> all;
  Ints terms(itinerary_.pieces(), 1);
  for (const Itinerary::Round& round : itinerary_.rounds) {
    std::map<std::int64_t, Ints> sentByPartner;
    for (const Itinerary::Move& move : round) {
      for (const std::int64_t i : range(move.pieces)) sentByPartner[move.partner + i].push_back(move.sent + i);
    }
    std::vector<Fold>& folds = all.emplace_back();
    for (const auto& [partner, sent] : sentByPartner) {
      Fold& fold = folds.emplace_back(Fold{.own = {partner}});
      Ints counts{terms[partner]};
      for (const std::int64_t piece : sent) {
        fold.others.push_back({piece - round[0].sent});
        counts.push_back(terms[piece]);
        terms[partner] += terms[piece];
      }
      weigh(fold, counts);
    }
  }
  return all;
}

std::vector<Fold> Relay::localFolds() const {
  std::vector<Fold> folds;
  for (const std::int64_t lane : range(itinerary_.lanes)) {
    Fold& fold = folds.emplace_back(Fold{.own = {lane}});
    for (std::int64_t row = 1; row < itinerary_.size; ++row) fold.others.push_back({row * itinerary_.lanes + lane});
    weigh(fold, Ints(itinerary_.size, 1));
  }
  return folds;
}

void Relay::fold(std::vector<Fold> folds, BufferId others) {
  compute(foldVertex(combining_.combiner, combining_.dtype, pieceElements_, std::move(folds)), {others});
}

void Relay::combineLocally() { fold(localFolds(), rows_); }

LinkExchange Relay::newExchange() const {
  return {.groups = circuit_.groups, .ring = circuit_.ring, .algorithm = itinerary_.name};
}

void Relay::send(LinkExchange& exchange, std::int64_t shift, std::int64_t from, std::int64_t pieces, BufferId target,
                 std::int64_t to) const {
  const std::int64_t block = pieces * pieceElements_;
  Transfer transfer = emitter_.overLinks(
      blocksView(rows_, Layout::rowMajor({tiles_.count * block}, {block}, tiles_.first), bytesOf(combining_.dtype)));
  transfer.sources[0].offset = from * pieceBytes_;
  transfer.target = target;
  transfer.targetOffset = to * pieceBytes_;
  exchange.transfers.push_back(std::move(transfer));
  exchange.shifts.push_back(shift);
}

void Relay::scatter() {
  const BufferId inbox = emitter_.storage.addBuffer(emitter_.label + " (inbox)", traces::BufferKind::Message,
                                                    emitter_.place(), tiles_, itinerary_.inboxPieces() * pieceBytes_);
  std::vector<std::vector<Fold>> folds = foldsByRound();
  for (std::size_t number = 0; const Itinerary::Round& round : itinerary_.rounds) {
    LinkExchange exchange = newExchange();
    for (const Itinerary::Move& move : round) {
      send(exchange, move.shift, move.sent, move.pieces, inbox, move.sent - round[0].sent);
    }
    emitter_.exchangeOverLinks(std::move(exchange), {emitter_.place()});
    fold(std::move(folds[number++]), inbox);
  }
}

void Relay::gather() {
  for (auto round = itinerary_.rounds.rbegin(); round != itinerary_.rounds.rend(); ++round) {
    LinkExchange exchange = newExchange();
    for (const Itinerary::Move& move : *round) send(exchange, -move.shift, move.partner, move.pieces, rows_, move.sent);
    emitter_.exchangeOverLinks(std::move(exchange), {emitter_.place()});
  }
}

/// Its itinerary is the broadcast's, whose piece k is slot k.
void Relay::swapSlots() {
  const std::int64_t size = itinerary_.size;
  const BufferId heard =
      emitter_.storage.addBlocks(emitter_.label, emitter_.place(), layoutOf(true), bytesOf(combining_.dtype))->buffer;
  LinkExchange exchange = newExchange();
  for (const std::int64_t slot : range(size)) send(exchange, slot, slot, 1, heard, (size - slot) % size);
  emitter_.exchangeOverLinks(std::move(exchange), {emitter_.place()});
  rows_ = heard;
}

}  // namespace tilestep::emu
