#include "bindings/cpp/check/checked_run.h"

#include "bindings/cpp/check/referee.h"
#include "emu/machine/hardware.h"

namespace tilestep {

void runChecked(emu::Emulator& emulator, Engine& host, const Reference& reference, const Leeway& leeway,
                const std::string& entry, const RunHooks& hooks) {
  const Program& program = reference.program();
  // The reference may be from before its variables were moved or sharded.
  const auto variableOf = [&](VariableId id, std::int64_t replica) {
    return program[id].location.shards ? emulator.read(id, replica) : host.read(id, replica);
  };
  interp::Memory memory(program);
  memory.remote = emulator.hardware().remote;
  for (const std::int64_t replica : range(program.replicas)) {
    for (VariableId id{0}; id.index < std::ssize(program.variables); ++id.index) {
      if (!program[id].location.buffer) memory.variables[replica][id.index] = variableOf(id, replica);
    }
  }

  Referee referee(reference, entry, Referee::offerOf(reference, entry, emulator.probeCounts(entry)),
                  {.leeway = leeway, .isThorough = false}, std::move(memory));
  host.run(entry, referee.watching(hooks));
  referee.conclude();
  referee.inspect(host, variableOf);
  if (const std::optional<ValueCheck> first = referee.findings().result().firstDifference) {
    throw Disagreement("the emulator and the interpreter disagree on {}: {}, where {:.3g} is allowed",
                       toString(first->site), toString(first->own), first->tolerance.absolute);
  }
}

}  // namespace tilestep
