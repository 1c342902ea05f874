#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/base/error.h"
#include "ir/numerics/tensor.h"
#include "ir/onnx/model.h"
#include "tilestep/options.h"
#include "traces/summary.h"

namespace tilestep {

/// By name.
using Tensors = std::map<std::string, Tensor>;

/// Called often, with the share of the work that is done. It may throw to stop the work; the session stays usable.
using Progress = std::function<void(double)>;

/// An ONNX model on a machine. Threads may share one. Bad input throws Error; a model that does not fit, OutOfMemory.
///
/// Shapes are static, so the model is compiled for the inputs of its first run, and again whenever they change in shape
/// or in a value that decides a shape.
class Session {
 public:
  explicit Session(const std::string& modelPath, const SessionOptions& options = {});
  explicit Session(onnx::Model model, const SessionOptions& options = {});
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  const onnx::Model& model() const;

  /// What the model's annotations ask for and the emulator does not model, and what absent weights leave open.
  /// None on the interpreter.
  std::vector<std::string> warnings() const;

  /// `given`, and a seeded random tensor for every other input: standard normal floats, and 0 or 1 for the rest.
  Tensors withRandomInputs(const Tensors& given = {}, const Progress& progress = {});

  /// Inputs are converted to the model's dtypes. A timing-only run needs only those that decide a shape, and gives no
  /// outputs. A carried input that is left out goes on from the last run.
  Tensors run(const Tensors& inputs, const Progress& progress = {});

  /// The trained weights as they are now, in the type that they are trained in. Compiling again keeps them.
  Tensors weights();

  /// The cycles, overlap and memory of the last run. There is none on the interpreter.
  std::optional<traces::Summary> summary() const;

  /// How the model was last spread over IPUs: the values of SessionOptions::cuts, and the bound below which they lie.
  std::vector<std::int64_t> cuts() const;
  std::int64_t cutLimit() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tilestep
