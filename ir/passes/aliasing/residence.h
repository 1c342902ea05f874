#pragma once

#include "ir/core/program.h"

namespace tilestep::passes {

/// The attribute by which storage (see aliases.h) reaches beyond its graph.
///  - On VariableRead, a flag: the result names the variable itself.
///  - On VariableWrite, a flag: the operand has been the variable since it was made, wherever this op stands.
///  - On Call and Loop, the positions of some operands: what the callee writes to those parameters reaches the caller.
///    For a carried operand, that is what the last trip left in its parameter.
constexpr const char* byReference = "by_reference";

/// Replaces references by plain reads and writes of variables, and by results that the caller assigns to its operands.
///
/// A variable is read at its first use and written after its last change. A graph borrows the variables that it
/// changes: it reads and writes them itself, so that they are not copied in and out. It is made again for each set.
void resolveReferences(Program& program);

}  // namespace tilestep::passes
