#pragma once

#include <set>

#include "emu/device/device_program.h"
#include "emu/lower/exchange/transfer_planner.h"
#include "emu/lower/memory/storage.h"

namespace tilestep::emu {

/// Makes the contents of `target`, an Unlaid view, those of `source`.
struct Assignment {
  View target;
  View source;
};

/// A host transfer whose tensors may not have layouts yet.
struct OpenTransfer {
  HostTransfer transfer;
  View data;
  View entry;
};

/// Appends steps to a DeviceProgram. Steps that copy whole tensors are only noted at first, and planned by finish():
/// that lets a tensor's layout be chosen by a consumer that comes later.
class Emitter {
 public:
  Emitter(DeviceProgram& program, TransferPlanner& planner) : device(program), storage(program), planner_(planner) {}

  DeviceProgram& device;
  Storage storage;

  /// Attributes what follows to an op, and puts it on that op's tiles.
  void beginOp(const Op& op);
  /// Shares what follows, until the next op begins, between several ops by the bytes that each moves.
  void shareBetween(const std::vector<std::pair<const Op*, std::int64_t>>& ops);
  Place place() const { return place_; }
  TileRange tiles() const { return device.tilesOf(place_.tileSet); }
  /// The name for buffers of the current op.
  std::string label;

  /// Adds a step to the current sequence, named after the current op and `what`.
  StepId append(Step step, std::string_view what);
  /// Collects what `emit` appends in a new sequence, which it returns.
  StepId sequence(std::string name, const std::function<void(StepId)>& emit);

  struct Read {
    View view;
    Access access;
  };
  /// Brings each tile of the grid its box of each operand, in one exchange, and says where those then are.
  std::vector<VertexOperand> fetch(const std::vector<Read>& operands, const Layout& grid);
  /// A new buffer at place() with this layout, holding `view`.
  View copyInto(const View& view, Layout layout);
  /// Makes `blocks`, a view of Blocks at place(), hold `view`.
  void copyInto(const View& view, const View& blocks);
  /// The transfer of a view of Blocks to the same tiles of another IPU. The caller sets its target.
  Transfer overLinks(const View& blocks);
  /// Appends the exchanges and copies that carry out transfers whose targets are set.
  void carryOut(std::vector<Transfer> transfers);
  /// Appends the exchange. Its barrier holds the compute tiles of every IPU of the replica, as well as `places`.
  void exchangeOverLinks(LinkExchange exchange, std::set<Place> places);

  /// Does all the assignments as if at once.
  void assign(std::vector<Assignment> assignments, std::string_view what);
  /// A new buffer holding `view`.
  View copyOf(const View& view, std::optional<Place> place, std::string_view what);
  /// Whether `source` already is the contents of `target`.
  bool holds(const View& target, const View& source);

  /// `view` if the host can read it from place() as it is, and otherwise a copy that it can.
  View readable(const View& view);
  void streamCopy(std::vector<OpenTransfer> transfers);
  HostView hostView(const View& view, DType dtype, Place consumer);

  void finish();

 private:
  struct Context {
    std::string name;
    std::int64_t operation;
    Place place;
    StepId routine;
    std::vector<traces::Share> shares;
  };
  template <class Item>
  struct Open {
    StepId step;
    Context context;
    std::vector<Item> items;
  };

  StepId addStep(Step step);
  Transfer plan(const View& settled, const Layout& grid, const Access& access, Place to);
  /// Makes the transfer send from a new buffer, and returns the copy that fills that.
  Transfer prepare(Transfer& transfer);
  BufferId addBufferLike(BufferId other, std::string_view purpose);
  std::int64_t operationOf(const Op& op);
  void restore(const Context& context);
  void shareLayouts();
  void complete(const std::vector<Assignment>& assignments);

  TransferPlanner& planner_;
  Place place_;
  std::vector<traces::Share> shares_;
  std::string name_;
  StepId sequence_;
  std::map<std::tuple<Origin, Phase, std::int64_t>, std::int64_t> operations_;
  std::vector<Open<Assignment>> openAssignments_;
  std::vector<Open<OpenTransfer>> openCopies_;
};

}  // namespace tilestep::emu
