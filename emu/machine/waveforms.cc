#include "emu/machine/waveforms.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>

namespace tilestep::emu {

Waveforms::Waveforms(const Run& run)
    : run_(run), pending_(run.options.vcd, traces::PendingFile::Link::Followed, ".vcd") {
  sc_core::sc_report_handler::set_actions(sc_core::SC_INFO, sc_core::SC_DO_NOTHING);
  // SystemC adds the suffix itself.
  file_ =
      sc_core::sc_create_vcd_trace_file(std::filesystem::path(pending_.temporaryPath()).replace_extension().c_str());
  file_->set_time_unit(1, sc_core::SC_PS);
}

Waveforms::~Waveforms() { close(); }

void Waveforms::add(const std::string& name, int bits, std::function<int()> read) {
  sc_core::sc_trace(file_, signals_.emplace_back(Signal{std::move(read)}).value, name, bits);
}

void Waveforms::add(const ClockedChip& chip, std::int64_t ipu) {
  const auto [first, end] = run_.options.vcdTiles.value_or(std::pair(0, 16));
  for (std::int64_t index = std::max<std::int64_t>(first, 0); index < std::min(end, run_.device.target.tile.count);
       ++index) {
    const std::string prefix = fmt::format("ipu{}.tile{}.", ipu, index);
    const Tile::Pins& pins = chip.tile(index).pins;
    add(prefix + "state", 3, [&pins] { return pins.state; });
    add(prefix + "slot", 4, [&pins] { return pins.slot; });
    add(prefix + "sending", 1, [&pins] { return pins.sending ? 1 : 0; });
    add(prefix + "receiving", 1, [&pins] { return pins.hearing >= 0 ? 1 : 0; });
    add(prefix + "source", 16, [&pins] { return std::max(pins.hearing, 0); });
  }
}

void Waveforms::simulate() {
  const auto [first, end] = run_.options.vcdCycles.value_or(std::pair(0, 1'000'000));
  sc_core::sc_start(sc_core::SC_ZERO_TIME);
  do {
    while (sc_core::sc_pending_activity_at_current_time()) sc_core::sc_start(sc_core::SC_ZERO_TIME);
    const bool isChosen = now() >= Cycles{first} && now() < Cycles{end};
    for (Signal& signal : signals_) signal.value = isChosen ? signal.read() : 0;
    if (!sc_core::sc_pending_activity()) return;
    sc_core::sc_start(isChosen ? timeOf(1_cycles) : sc_core::sc_time_to_pending_activity());
  } while (now() <= Cycles{end});
  if (sc_core::sc_pending_activity()) sc_core::sc_start();
}

void Waveforms::close() {
  if (file_ != nullptr) sc_core::sc_close_vcd_trace_file(std::exchange(file_, nullptr));
}

void Waveforms::finish() {
  close();
  // SystemC does not say when a write fails, but a disk that was full then will refuse this last line too.
  if (!(std::ofstream(pending_.temporaryPath(), std::ios::app) << "$comment end of the run $end\n").flush()) {
    throw traces::WriteError(run_.options.vcd, errno);
  }
  pending_.publish();
}

}  // namespace tilestep::emu
