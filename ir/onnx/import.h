#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/core/builder.h"
#include "ir/onnx/model.h"

namespace tilestep::onnx {

struct ImportOptions {
  /// Sizes of symbolic dimensions.
  std::map<std::string, std::int64_t> dimensions;
  /// Types of inputs, which bind their dimensions. A dtype counts only where the model declares none.
  /// Naming one of Model::optionalInputs here or in `inputValues` makes it a parameter.
  std::map<std::string, TensorType> inputTypes;
  /// These count as `inputTypes` too. Their contents are read only where they decide a shape.
  std::map<std::string, Tensor> inputValues;
  /// Those of them that are flags: an If that depends on these alone becomes the branch that it takes.
  std::set<std::string> flags;

  /// Initializers become Variables of the same names, and are read before their first use. Otherwise they are
  /// constants, as are always those that decide a shape: integers from any distance, and floats as operands.
  bool initializersAsVariables = false;
  std::function<bool(const std::string& name, const TensorType&)> staysConstant;  ///< Optional exceptions.
  /// 64-bit integer inputs, constants and results become 32-bit ones, as in PopART.
  bool narrowIntegers = false;
  /// An operator that PopART reads otherwise than ONNX does has that meaning: "popart::Name" in the table.
  bool asPopart = false;
  /// Dropout of opsets 7 to 11, which leave the mode to the runtime, drops.
  bool training = false;
  /// Random ops draw from one more parameter, unless a shape depends on what they draw...
  bool seedAsParameter = false;
  /// ...or else from this, and so the same on every run.
  std::uint64_t fixedSeed = 0;

  /// The program's, which the shapes of collectives depend on.
  std::int64_t replicas = 1;

  /// Computes shapes that follow from arithmetic on constants. Pass interp::evaluate.
  Evaluator evaluator;
};

struct ImportedModel {
  /// Has no entry points. Each node is one composite op, and each value keeps its name.
  Program program;
  /// Its parameters are `inputs`, then the seed if there is one. Its results are `outputs`.
  GraphId forward;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  /// Whether the last parameter is a uint32[2] seed: one was asked for, and an op draws from it.
  bool takesSeed = false;

  /// The inputs whose given contents decided a shape. With other contents, import again.
  std::vector<std::string> specializedInputs;
  /// The ops, such as NonZero, whose output shapes followed from input data. No static machine can run them.
  std::vector<Origin> dataDependentOps;
};

/// Throws for a model that cannot be run, listing all of its unknown operators at once.
ImportedModel importModel(const Model& model, const ImportOptions& options = {});

/// Throws if the model has operators, inputs or outputs that cannot be imported, whatever it is given.
void checkSupported(const Model& model);

/// The built-in operators that can be imported, each with the opsets in which it took on a meaning.
std::map<std::string, Ints> supportedOperators();

}  // namespace tilestep::onnx
