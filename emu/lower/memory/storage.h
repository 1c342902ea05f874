#pragma once

#include <map>
#include <optional>

#include "emu/device/device_program.h"
#include "emu/lower/memory/view.h"

namespace tilestep::emu {

/// Makes buffers, and decides the layouts of those that were left to their consumers.
class Storage {
 public:
  explicit Storage(DeviceProgram& device) : device_(device) {}

  /// Given to the buffers made from now on.
  std::int64_t operation = -1;
  StepId routine;
  /// Memory is short, so a few more messages are better than a few more bytes.
  bool prefersEvenLayouts = false;

  BufferId addBuffer(std::string name, traces::BufferKind kind, Place place, TileRange tiles, Bytes bytes);
  View addBlocks(std::string name, Place place, Layout layout, std::int64_t elementBytes);
  /// Without a place, it goes where its first consumer is.
  View addUnlaid(std::string name, traces::BufferKind kind, std::optional<Place> place, Shape shape,
                 std::int64_t elementBytes);

  /// The view with the layouts that are known so far.
  View current(const View& view) const;
  /// The view with its constants at `place`, as buffers that may still be unlaid.
  View withConstantsAt(const View& view, Place place);
  /// The view over Blocks and Fills alone. What is still unlaid is spread evenly.
  View settle(const View& view, Place consumer);

  /// If the view only rearranges an unlaid buffer, stores that buffer so that the view has this layout.
  bool layOut(const View& view, Place consumer, Layout layout);
  /// The same for a layout that need not start on any tile in particular.
  bool layOutAnywhere(const View& view, Place consumer, Layout layout);

  /// How a laid-out buffer stores `value`, which has the shape of `unlaid`.
  View asStoredIn(const View& unlaid, const View& value) const;
  /// The blocks that hold a buffer made by addUnlaid, or null while it has no layout.
  const View& blocksOf(BufferId unlaid) const;

  /// Where the view's first buffer is, if that is known.
  std::optional<Place> placeOf(const View& view) const;
  std::optional<Place> placeOf(BufferId buffer) const;

  /// Equal blocks of at least a few words, in long runs where that costs little.
  Layout spread(const Shape& shape, std::int64_t elementBytes, Place place);

  /// How much larger than an even share a block may be, for the sake of a better shape.
  double toleranceFor(Bytes evenShare) const;

  /// A live value starts or stops holding the view's buffers. One that none holds may be overwritten.
  void hold(const View& view);
  void release(const View& view);
  bool isHeld(BufferId buffer) const { return holders_.contains(buffer); }

  /// Whether these are a few tiles on which small live tensors have piled up.
  bool isCrowded(Place place, TileRange tiles) const;
  /// The layout, moved to other tiles if its own are crowded.
  Layout uncrowded(Place place, Layout layout) const;

  /// The constants that have buffers, with their contents.
  const std::vector<std::pair<View, std::vector<Tensor>>>& constants() const { return constants_; }
  /// A constant that differs by replica.
  View addConstant(std::string name, Place place, const Shape& shape, std::vector<Tensor> byReplica);

 private:
  struct Slot {
    std::optional<Place> place;
    View storedAs;  ///< Rearrangements of the Unlaid view.
    View blocks;    ///< What holds storedAs.
    View contents;  ///< The tensor itself, in terms of the blocks.
  };

  /// Counts a buffer that is held in or out of its tiles' piles, if it is small.
  void pile(BufferId id, int sign);
  bool areFew(Place place, TileRange tiles) const;

  DeviceProgram& device_;
  std::map<BufferId, std::int64_t> holders_;
  std::map<Place, std::vector<Bytes>> piles_;  ///< By tile.
  std::map<BufferId, Slot> slots_;
  std::vector<std::pair<View, std::vector<Tensor>>> constants_;
  std::map<std::tuple<const void*, Shape, Place>, View> constantBuffers_;
  std::map<std::tuple<Shape, std::int64_t, std::int64_t>, Shape> spreadBlocks_;
  std::map<Place, std::int64_t> nextFreeTile_;
};

/// The least that is worth a tile of its own, as in PopLibs' default mapping.
constexpr std::int64_t minBlockBytes = 128;

}  // namespace tilestep::emu
