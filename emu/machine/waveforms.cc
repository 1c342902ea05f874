#include "emu/machine/waveforms.h"

#include <algorithm>
#include <sstream>
#include <utility>

namespace tilestep::emu {

Waveforms::Waveforms(const Run& run) : run_(run), file_(run.options.vcd) {
  text_ << "$comment One unit of time is a tile cycle. $end\n$timescale 1 ps $end\n$scope module SystemC $end\n";
}

void Waveforms::enterScope(const std::string& scope) {
  std::vector<std::string> levels;
  std::istringstream path(scope);
  for (std::string level; std::getline(path, level, '.');) levels.push_back(level);
  const auto [leave, enter] = std::ranges::mismatch(scopes_, levels);
  std::for_each(leave, scopes_.end(), [&](const std::string& /*level*/) { text_ << "$upscope $end\n"; });
  std::for_each(enter, levels.end(),
                [&](const std::string& level) { text_ << "$scope module " << level << " $end\n"; });
  scopes_ = std::move(levels);
}

void Waveforms::add(const std::string& scope, const std::string& name, int bits, std::function<std::uint64_t()> read) {
  enterScope(scope);
  const std::string width = bits > 1 ? fmt::format(" [{}:0]", bits - 1) : "";
  text_ << fmt::format("$var wire {} s{} {}{} $end\n", bits, signals_.size(), name, width);
  signals_.push_back({bits, std::move(read)});
}

void Waveforms::write(std::size_t signal) {
  const auto& [bits, read, value] = signals_[signal];
  text_ << (bits == 1 ? fmt::format("{}s{}\n", value, signal) : fmt::format("b{:b} s{}\n", value, signal));
}

void Waveforms::sample(Cycles cycle, bool isChosen) {
  bool isStamped = false;
  for (std::size_t signal = 0; signal < signals_.size(); ++signal) {
    const std::uint64_t value = isChosen ? signals_[signal].read() : 0;
    if (std::exchange(signals_[signal].value, value) == value) continue;
    if (!std::exchange(isStamped, true)) text_ << '#' << cycle.count() << '\n';
    write(signal);
  }
  constexpr std::streamoff chunkBytes = 1 << 16;
  if (text_.tellp() > chunkBytes) file_.append(std::exchange(text_, {}).view());
}

void Waveforms::record(const std::function<bool()>& isFinished) {
  enterScope("");
  text_ << "$upscope $end\n$enddefinitions $end\n$dumpvars\n";
  for (std::size_t signal = 0; signal < signals_.size(); ++signal) write(signal);
  text_ << "$end\n";

  const auto [first, end] = run_.options.vcdCycles.value_or(std::pair(0, 1'000'000));
  for (Cycles cycle{std::max<std::int64_t>(first, 0)}; cycle <= Cycles{end} && !isFinished(); cycle += 1_cycles) {
    // To just past the cycle's start, so that all that happens then has happened.
    sc_core::sc_start(run_.time.until(cycle) + sc_core::sc_get_time_resolution());
    run_.faults.rethrow();
    sample(std::min(cycle, run_.now()), cycle < Cycles{end} && !isFinished());
  }
}

void Waveforms::publish() {
  text_ << "$comment end of the run $end\n";
  file_.append(text_.view());
  file_.publish();
}

}  // namespace tilestep::emu
