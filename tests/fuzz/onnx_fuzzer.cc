// A libFuzzer target: any bytes are either refused with an Error, or import to a program that verifies.

#include <cstddef>
#include <cstdint>

#include "interp/interpreter.h"
#include "ir/base/error.h"
#include "ir/core/rewrite.h"
#include "ir/core/verifier.h"
#include "ir/onnx/import.h"
#include "ir/passes/fold.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tilestep;
  onnx::ImportedModel imported;
  try {
    const onnx::Model model = onnx::Model::parse({reinterpret_cast<const char*>(data), size});
    imported = onnx::importModel(model, {.evaluator = interp::evaluate});
  } catch (const Error&) {
    return 0;
  }
  passes::fold(imported.program, imported.forward, interp::evaluate);
  decompose(imported.program, {imported.forward});
  verify(imported.program);
  return 0;
}
