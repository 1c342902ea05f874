#include "emu/lower/planner/block_search.h"

#include <algorithm>
#include <limits>
#include <set>

namespace tilestep::emu {
namespace {

struct Choice {
  std::int64_t block;
  std::int64_t parts;
};

/// Block sizes for one loop, largest first: every even cut into few parts, and cuts about 6% apart beyond that.
std::vector<Choice> choicesFor(std::int64_t size, std::int64_t grain, std::int64_t tiles) {
  std::set<std::int64_t, std::greater<>> blocks{size};
  const std::int64_t mostParts = grain == wholeLoop ? 1 : std::min(size, tiles);
  for (std::int64_t parts = 2, nextSampled = 2; parts <= mostParts; ++parts) {
    if (parts < nextSampled && size % parts != 0 && tiles % parts != 0) continue;
    nextSampled = parts + 1 + parts / 16;
    blocks.insert({ceilDiv(size, parts), std::min(size, roundUp(ceilDiv(size, parts), grain))});
  }
  std::vector<Choice> choices;
  for (const std::int64_t block : blocks) choices.push_back({block, ceilDiv(size, block)});
  return choices;
}

/// A full search grows with the power of the number of loops. This one re-cuts two loops at a time until no pair
/// improves, from one start for each loop.
class Descent {
 public:
  Descent(const Shape& loops, const Ints& grains, std::int64_t tiles, const std::function<double(const Shape&)>& costOf)
      : loops_(loops), tiles_(tiles), costOf_(costOf) {
    for (const std::int64_t loop : range(std::ssize(loops))) {
      choices_.push_back(choicesFor(loops[loop], grains[loop], tiles));
      if (choices_.back().size() > 1) cuttable_.push_back(loop);
    }
  }

  Shape best() {
    Shape winner = loops_;
    double lowest = costOf_(winner);
    for (std::size_t start = 0; start < cuttable_.size(); ++start) {
      block_ = loops_;
      cost_ = costOf_(block_);
      std::rotate(cuttable_.begin(), cuttable_.begin() + 1, cuttable_.end());
      // A start that reaches a block which an earlier one passed through would only follow it from there.
      while (improve() && visited_.insert(block_).second) {
      }
      if (cost_ < lowest) {
        lowest = cost_;
        winner = block_;
      }
    }
    return winner;
  }

  Shape bestNear(const Shape& start, std::int64_t fixedLoops) {
    std::erase_if(cuttable_, [&](std::int64_t loop) { return loop < fixedLoops; });
    for (const std::int64_t loop : range(fixedLoops)) tiles_ /= ceilDiv(loops_[loop], start[loop]);
    block_ = start;
    cost_ = costOf_(block_);
    while (improve()) {
    }
    return block_;
  }

 private:
  bool improve() {
    const double before = cost_;
    if (cuttable_.size() == 1) recut(cuttable_[0], cuttable_[0]);
    for (std::size_t i = 0; i < cuttable_.size(); ++i) {
      for (std::size_t j = i + 1; j < cuttable_.size(); ++j) recut(cuttable_[i], cuttable_[j]);
    }
    return cost_ < before;
  }

  void recut(std::int64_t first, std::int64_t second) {
    std::int64_t available = tiles_;
    for (const std::int64_t loop : cuttable_) {
      if (loop != first && loop != second) available /= ceilDiv(loops_[loop], block_[loop]);
    }
    Shape trial = block_;
    for (const Choice& outer : choices_[first]) {
      if (outer.parts > available) break;
      trial[first] = outer.block;
      if (first == second) {
        consider(trial);
        continue;
      }
      // For the second loop: the few finest cuts that the tiles allow, then ever coarser ones.
      const std::vector<Choice>& inner = choices_[second];
      std::int64_t index =
          std::ranges::upper_bound(inner, available / outer.parts, {}, &Choice::parts) - inner.begin() - 1;
      for (std::int64_t tried = 0; index > 0; index -= 1 + tried * tried / 8, ++tried) {
        trial[second] = inner[index].block;
        consider(trial);
      }
      trial[second] = loops_[second];
      consider(trial);
    }
  }

  void consider(const Shape& trial) {
    if (const double cost = costOf_(trial); cost < cost_) {
      cost_ = cost;
      block_ = trial;
    }
  }

  const Shape& loops_;
  std::int64_t tiles_;
  const std::function<double(const Shape&)>& costOf_;
  std::vector<std::vector<Choice>> choices_;
  Ints cuttable_;
  Shape block_;
  double cost_ = std::numeric_limits<double>::infinity();
  std::set<Shape> visited_;
};

}  // namespace

Shape searchBlock(const Shape& loops, const Ints& grains, std::int64_t tiles,
                  const std::function<double(const Shape&)>& costOf) {
  return Descent(loops, grains, tiles, costOf).best();
}

Shape improveBlock(const Shape& loops, const Ints& grains, std::int64_t tiles, const Shape& start,
                   std::int64_t fixedLoops, const std::function<double(const Shape&)>& costOf) {
  return Descent(loops, grains, tiles, costOf).bestNear(start, fixedLoops);
}

}  // namespace tilestep::emu
