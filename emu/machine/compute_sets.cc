#include "emu/machine/compute_sets.h"

#include <algorithm>
#include <numeric>

namespace tilestep::emu {
namespace {

/// A gang's operands should stay in the first-level cache, beside what is made of them.
constexpr Bytes gangBytes = 16_KiB;
/// A smaller gang saves less than it costs to bring its operands together.
constexpr std::int64_t smallestGang = 3, largestGang = 64;

Ints byAxis(const Tap& tap, const Ints& byLoop) {
  return tap.loopOfAxis.empty() ? byLoop : permuted(byLoop, tap.loopOfAxis);
}

void paste(const std::byte* block, const Box& box, Tensor& whole) {
  const Ints strides = stridesOf(whole.shape());
  const std::int64_t offset = std::inner_product(strides.begin(), strides.end(), box.start.begin(), std::int64_t{0});
  StridedCopy(bytesOf(whole.dtype()), box.size, stridesOf(box.size), strides)
      .run(block, whole.data() + offset * bytesOf(whole.dtype()));
}

/// Goes through the blocks of a grid in the order of their tiles.
class BlockCursor {
 public:
  BlockCursor(const Layout& grid, const Ints& origin, std::int64_t tile) {
    grid.boxOn(tile, box);
    for (const std::int64_t loop : range(grid.rank())) {
      const std::int64_t first = origin.empty() ? 0 : origin[loop];
      box.start[loop] += first;
      if (grid.parts(loop) > 1) cuts_.push_back({loop, first, first + grid.shape[loop], grid.block[loop]});
    }
    std::ranges::sort(cuts_, {}, [&](const Cut& cut) { return grid.tileStrides[cut.loop]; });
  }

  void next() {
    for (const auto& [loop, first, end, block] : cuts_) {
      std::int64_t& start = box.start[loop];
      start = start + block < end ? start + block : first;
      box.size[loop] = std::min(block, end - start);
      if (start != first) return;
    }
  }

  /// The same for blocks of the same size, and for no others.
  std::uint32_t sizeClass() const {
    std::uint32_t shortLoops = 0;
    for (const Cut& cut : cuts_) shortLoops = 2 * shortLoops + (box.size[cut.loop] < cut.block ? 1 : 0);
    return shortLoops;
  }

  Box box;

 private:
  struct Cut {
    std::int64_t loop, first, end, block;
  };
  std::vector<Cut> cuts_;
};

/// One thread's part of a compute set.
class Runner {
 public:
  Runner(const DeviceProgram& device, const ComputeSet& set, const SramWindow& sram,
         std::optional<std::uint64_t> roundingSeed, std::vector<Tensor>& tapped)
      : set_(set),
        sram_(sram),
        roundingSeed_(roundingSeed),
        tapped_(tapped),
        inputs_(set.inputs.size()),
        outputs_(set.outputs.size()) {
    for (const auto [buffer, offset] : set.inputs) {
      operands_.push_back({device[buffer].address + offset, device[buffer].bytes - offset});
    }
    for (const BufferId buffer : set.outputs) operands_.push_back({device[buffer].address, device[buffer].bytes});
    Bytes bytes{1};
    for (const Operand& operand : operands_) bytes += operand.bytes;
    const std::int64_t room = gangBytes.count() / bytes.count();
    if (set.vertex->runsInGangs() && set.taps.empty() && room >= smallestGang) {
      gangSize_ = std::min(room, largestGang);
    }
  }

  void run(TileRange tiles, std::span<const Multicast> multicasts) {
    BlockCursor cursor(set_.grid, set_.origin, tiles.first);
    for (std::int64_t tile = tiles.first; tile < tiles.end(); ++tile, cursor.next()) {
      for (const Multicast& multicast : multicasts) multicast.reach(tile);
      const std::uint32_t sizeClass = cursor.sizeClass();
      auto gang = std::ranges::find(gangs_, sizeClass, &Gang::sizeClass);
      if (gang == gangs_.end()) gang = gangs_.insert(gang, {sizeClass, cursor.box});
      if (gangSize_ == 1) {
        call(cursor.box, tile, VertexCall::alone, gang->setUp,
             tile + 1 < tiles.end() ? lookAheadTo(tile + 1) : Lookahead());
        continue;
      }
      if (gang->members.empty()) gang->first = tile;
      gang->members.push_back(tile - gang->first);
      if (std::ssize(gang->members) == gangSize_) dismiss(*gang);
    }
    for (Gang& gang : gangs_) dismiss(gang);
  }

 private:
  struct Operand {
    Bytes address;
    Bytes bytes;
  };
  /// Tiles whose blocks have one size.
  struct Gang {
    std::uint32_t sizeClass;
    Box box;
    std::any setUp;
    std::int64_t first = 0;
    Ints members;
  };

  Lookahead lookAheadTo(std::int64_t tile) {
    ranges_.clear();
    for (const auto [address, bytes] : operands_) {
      ranges_.push_back({sram_.at(tile, address), sram_.at(tile, address + bytes)});
    }
    return {ranges_.data(), ranges_.data() + ranges_.size()};
  }

  void dismiss(Gang& gang) {
    if (!gang.members.empty()) call(gang.box, gang.first, gang.members, gang.setUp, {});
    gang.members.clear();
  }

  void call(const Box& box, std::int64_t tile, std::span<const std::int64_t> gang, std::any& setUp,
            Lookahead lookahead) {
    auto operand = operands_.begin();
    for (const std::byte*& input : inputs_) input = sram_.at(tile, operand++->address);
    for (std::byte*& output : outputs_) output = sram_.at(tile, operand++->address);
    std::uint64_t noise = roundingSeed_.value_or(0) + tile * VertexCall::noisePerTile;
    const VertexCall::Tap look = [&](std::int64_t instruction, const std::byte* block) {
      const auto tap = std::ranges::find(set_.taps, instruction, &Tap::instruction);
      if (tap != set_.taps.end()) {
        paste(block, {byAxis(*tap, box.start), byAxis(*tap, box.size)}, tapped_[tap - set_.taps.begin()]);
      }
    };
    set_.vertex->run({box, inputs_, outputs_, roundingSeed_ ? &noise : nullptr, set_.taps.empty() ? nullptr : &look,
                      gang, sram_.tileStride, &lookahead, &setUp});
  }

  const ComputeSet& set_;
  const SramWindow& sram_;
  std::optional<std::uint64_t> roundingSeed_;
  std::vector<Tensor>& tapped_;
  std::vector<Operand> operands_;  ///< The inputs, and then the outputs.
  std::vector<const std::byte*> inputs_;
  std::vector<std::byte*> outputs_;
  std::int64_t gangSize_ = 1;
  std::vector<Gang> gangs_;
  std::vector<Lookahead::Range> ranges_;
};

/// Whether a multicast can reach each tile just before its vertex runs: all its listeners have one, and none of those
/// writes over the bytes that the others are still to hear.
bool canWait(const DeviceProgram& device, const Multicast& multicast, const ComputeSet& set) {
  const Buffer& target = device[multicast.target];
  const auto overlaps = [&](BufferId output) {
    return device[output].address < target.address + target.bytes &&
           target.address < device[output].address + device[output].bytes;
  };
  return target.tiles == set.grid.tiles() && std::ranges::none_of(set.outputs, overlaps);
}

}  // namespace

std::vector<Tensor> runVertices(const DeviceProgram& device, const ComputeSet& set, const SramWindow& sram,
                                std::vector<Multicast> multicasts, std::optional<std::uint64_t> roundingSeed,
                                ThreadTeam& team) {
  std::erase_if(multicasts, [&](const Multicast& multicast) {
    if (canWait(device, multicast, set)) return false;
    multicast.reachAll(team);
    return true;
  });
  std::vector<Tensor> tapped;
  for (const Tap& tap : set.taps) tapped.push_back(Tensor::uninitialized({tap.dtype, byAxis(tap, set.grid.shape)}));
  const TileRange tiles = set.grid.tiles();
  team.share(tiles.count, tiles.count * (product(set.grid.block) + 256), [&](std::int64_t begin, std::int64_t end) {
    Runner(device, set, sram, roundingSeed, tapped).run({tiles.first + begin, end - begin}, multicasts);
  });
  return tapped;
}

}  // namespace tilestep::emu
