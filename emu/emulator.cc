#include "emu/emulator.h"

#include "ir/core/error.h"

namespace tilestep::emu {

struct DeviceProgram {
  traces::StaticProgram description;
};
class Hardware {};

Emulator::Emulator(const Program&, const Target&, const EmulatorOptions&) {
  throw Error("the emulator is not built yet");
}
Emulator::~Emulator() = default;
void Emulator::checkFits() const {}
const traces::StaticProgram& Emulator::staticProgram() const { return device_->description; }
std::string Emulator::listing() const { return {}; }
void Emulator::run(const std::string&, const RunHooks&) {}
Tensor Emulator::read(VariableId, std::int64_t) { return {}; }
void Emulator::write(VariableId, std::int64_t, const Tensor&) {}
Tensor Emulator::read(RemoteBufferId, std::int64_t, std::int64_t) { return {}; }
void Emulator::write(RemoteBufferId, std::int64_t, std::int64_t, const Tensor&) {}
Hardware& Emulator::hardware() { return *hardware_; }

}  // namespace tilestep::emu
