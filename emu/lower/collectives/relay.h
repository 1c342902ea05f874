#pragma once

#include "emu/lower/collectives/circuit.h"
#include "emu/lower/collectives/itinerary.h"
#include "emu/lower/emitter.h"
#include "emu/vertices/collective.h"

namespace tilestep::emu {

/// How a collective combines its terms.
struct Combining {
  DType dtype = DType::Float32;
  OpKind combiner = OpKind::Add;
  bool isMean = false;
};

/// One algorithm at work on S rows, one for each member of a circuit. Each of a run of tiles holds the same columns of
/// every row, and deals only with the same tile of other members. It emits steps in the order that it is asked to.
class Relay {
 public:
  /// Emits nothing yet, so that its cost can be asked for.
  Relay(Emitter& emitter, Circuit& circuit, Itinerary itinerary, Combining combining, std::int64_t width);

  const Itinerary& itinerary() const { return itinerary_; }
  /// Estimates, for comparing algorithms. The first is that of scatter() or gather(), without any combining. It stops
  /// counting once it passes `limit`.
  double cyclesOnLinks(double limit) const;
  double cyclesToCombine(bool isLocally) const;

  /// `replicaIndex` is on every tile.
  void allocate(BufferId replicaIndex);

  /// Takes rows [S,W] in order of rank, and turns them into the slots that the rounds work on.
  void loadRows(const View& rows);
  /// Turns the slots back into such rows.
  View rows();
  /// These two are [W].
  void loadFirstRow(const View& row);
  View firstRow() const;

  /// The rounds of a reduce-scatter, which leave their result in the first row.
  void scatter();
  /// The rounds of an all-gather of the first row.
  void gather();
  /// Combines all rows into the first, in order.
  void combineLocally();
  /// Sends each slot to its member, in one round, and takes those that come in their place.
  void swapSlots();

 private:
  /// The folds that follow each round of scatter().
  std::vector<std::vector<Fold>> foldsByRound() const;
  std::vector<Fold> localFolds() const;
  /// Sets the weights of a fold whose terms are each the scaled sum of this many members'.
  void weigh(Fold& fold, const Ints& counts) const;
  /// With the padding, of all rows or of the first.
  Layout layoutOf(bool isWhole) const;
  void load(const View& values);
  View contents(bool isWhole) const;
  void permute(bool isUndone);
  void fold(std::vector<Fold> folds, BufferId others);
  void compute(std::shared_ptr<const Vertex> vertex, VertexOperand other);
  void send(LinkExchange& exchange, std::int64_t shift, std::int64_t from, std::int64_t pieces, BufferId target,
            std::int64_t to) const;
  LinkExchange newExchange() const;

  Emitter& emitter_;
  Circuit& circuit_;
  Itinerary itinerary_;
  Combining combining_;
  std::int64_t width_;
  std::int64_t pieceElements_;
  Bytes pieceBytes_;
  TileRange tiles_;
  BufferId replicaIndex_;
  BufferId rows_;
};

}  // namespace tilestep::emu
