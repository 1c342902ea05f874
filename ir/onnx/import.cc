#include "ir/onnx/import.h"

#include <algorithm>
#include <set>

#include "ir/base/error.h"
#include "ir/onnx/scope.h"
#include "ir/ops/onnx/standard.h"
#include "ir/ops/registry.h"

namespace tilestep::onnx {
namespace {

/// Functions that call functions, and unrolled loops, can make a small file expand without bound.
constexpr std::int64_t maxSteps = 1'000'000;

template <class Message>
Opsets withImportsOf(const Message& message, Opsets opsets) {
  for (const auto& opset : message.opset_import()) opsets[domainOf(opset.domain())] = opset.version();
  return opsets;
}

void checkIsTensor(const ValueInfoProto& value, std::string_view role) {
  const auto& type = value.type();
  try {
    if (type.value_case() != tilestep_onnx::TypeProto::VALUE_NOT_SET && !type.has_tensor_type()) {
      throw Error("sequences, optionals, maps, sparse tensors and opaque types are not supported as inputs or outputs");
    }
    if (type.tensor_type().elem_type() != 0) ops::dtypeOfOnnx(type.tensor_type().elem_type());
  } catch (const Error& error) {
    throw Error("the {} '{}': {}", role, value.name(), error.what());
  }
}

std::string toString(const std::vector<Dimension>& shape) {
  std::string text;
  for (const Dimension& dimension : shape) {
    const auto* const symbol = std::get_if<std::string>(&dimension);
    text += text.empty() ? "" : ",";
    text += symbol == nullptr ? std::to_string(std::get<std::int64_t>(dimension)) : symbol->empty() ? "?" : *symbol;
  }
  return "[" + text + "]";
}

/// Works out the type of each input from what the model declares and what the options give.
class InputTypes {
 public:
  InputTypes(const Model& model, const ImportOptions& options)
      : given_(options.inputTypes), stated_(options.dimensions) {
    for (const auto& [name, value] : options.inputValues) given_[name] = value.type();
    inputs = model.inputs();
    for (const Declaration& input : model.optionalInputs()) {
      if (given_.contains(input.name)) inputs.push_back(input);
    }
    checkNames(model);
    for (const Declaration& input : inputs) {
      if (input.shape && given_.contains(input.name)) bindSymbols(input, given_.at(input.name).shape);
    }
  }

  std::vector<Declaration> inputs;

  TensorType typeOf(const Declaration& input) const {
    if (const auto given = given_.find(input.name); given != given_.end()) {
      return {input.dtype.value_or(given->second.dtype), given->second.shape};
    }
    if (!input.dtype || !input.shape) throw Error("its type is not declared in full, so give it a value");
    TensorType type{*input.dtype, {}};
    for (const Dimension& dimension : *input.shape) {
      const auto* const symbol = std::get_if<std::string>(&dimension);
      if (symbol != nullptr && symbol->empty()) {
        throw Error("its shape {} is not declared in full, so give it a value", toString(*input.shape));
      }
      type.shape.push_back(symbol != nullptr ? sizeOf(*symbol, input) : std::get<std::int64_t>(dimension));
    }
    return type;
  }

 private:
  std::int64_t sizeOf(const std::string& symbol, const Declaration& input) const {
    if (const auto stated = stated_.find(symbol); stated != stated_.end()) return stated->second;
    const auto seen = seen_.find(symbol);
    if (seen == seen_.end()) {
      throw Error("its shape is {}, and '{}' has no size; give the input a value, or bind it with --dim {}=N",
                  toString(*input.shape), symbol, symbol);
    }
    const std::set<std::int64_t>& sizes = seen->second;
    if (sizes.size() > 1) {
      throw Error("its shape is {}, and '{}' is both {} and {} in the given inputs; give this one a value too",
                  toString(*input.shape), symbol, *sizes.begin(), *sizes.rbegin());
    }
    return *sizes.begin();
  }

  void checkNames(const Model& model) const {
    std::vector<std::string> names;
    std::vector<std::string> symbols;
    for (const ValueInfoProto& value : model.proto().graph().input()) {
      names.push_back(value.name());
      for (const auto& dimension : value.type().tensor_type().shape().dim()) symbols.push_back(dimension.dim_param());
    }
    for (const auto& [name, type] : given_) {
      if (std::ranges::count(names, name) == 0) throw Error("it has no input '{}'{}", name, didYouMean(name, names));
    }
    for (const auto& [symbol, size] : stated_) {
      if (std::ranges::count(symbols, symbol) == 0) {
        throw Error("no input has a dimension '{}'{}", symbol, didYouMean(symbol, symbols));
      }
    }
  }

  /// Exporters reuse a name for sizes that differ, so the given inputs need not agree with each other.
  void bindSymbols(const Declaration& input, const Shape& shape) {
    const auto mismatch = [&](std::string_view reason) {
      return Error("the input '{}' must have shape {}{}, but is given {}", input.name, toString(*input.shape), reason,
                   tilestep::toString(shape));
    };
    if (shape.size() != input.shape->size()) throw mismatch("");
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const auto* const symbol = std::get_if<std::string>(&(*input.shape)[axis]);
      if (symbol == nullptr && std::get<std::int64_t>((*input.shape)[axis]) != shape[axis]) throw mismatch("");
      if (symbol == nullptr || symbol->empty()) continue;
      if (const auto stated = stated_.find(*symbol); stated != stated_.end() && stated->second != shape[axis]) {
        throw mismatch(fmt::format(" with {}={}", *symbol, stated->second));
      }
      seen_[*symbol].insert(shape[axis]);
    }
  }

  std::map<std::string, TensorType> given_;
  std::map<std::string, std::int64_t> stated_;          ///< The sizes that the options give to symbols...
  std::map<std::string, std::set<std::int64_t>> seen_;  ///< ...and those that they have in the given inputs.
};

DType storedAs(DType dtype, const ImportOptions& options) {
  if (!options.narrowIntegers) return dtype;
  return dtype == DType::Int64 ? DType::Int32 : dtype == DType::UInt64 ? DType::UInt32 : dtype;
}

/// A first import goes on with the value that a variable starts with, so that it finds all that decide a shape.
std::optional<Tensor> initialValueOf(Import& import, const Variable& variable) {
  if (!import.askedVariables) return std::nullopt;
  import.askedVariables->emplace(variable.name, import.steps);
  if (!isFloat(variable.type.dtype)) import.constants.insert(variable.name);
  return variable.initial.broadcastTo(variable.type.shape);
}

void addParameters(Scope& scope) {
  Import& import = scope.import;
  const InputTypes types(import.model, import.options);
  for (const Declaration& input : types.inputs) {
    try {
      TensorType type = types.typeOf(input);
      type.dtype = storedAs(type.dtype, import.options);
      scope.bind(input.name, {scope.builder.parameter(type, input.name)});
    } catch (const Error& error) {
      throw Error("the input '{}': {}", input.name, error.what());
    }
    import.result.inputs.push_back(input.name);
  }
  scope.builder.knownParameter = [&import, &builder = scope.builder](ValueId id) -> std::optional<Tensor> {
    if (const Op* const read = builder.producerOf(builder.value(id))) {
      return initialValueOf(import, builder.program()[read->variable()]);
    }
    const ValueInfo& input = builder.graph()[id];
    import.seedWasNeeded |= import.result.takesSeed && id == builder.graph().parameters.back();
    const auto given = import.options.inputValues.find(input.name);
    if (given == import.options.inputValues.end()) return std::nullopt;
    import.result.specializedInputs.push_back(input.name);
    return given->second.converted(input.type.dtype);
  };
}

void setResults(Scope& scope, const Items& items) {
  const std::vector<Declaration> outputs = scope.import.model.outputs();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Declaration& output = outputs[i];
    if (!items[i].value) throw Error("the output '{}' is not a tensor", output.name);
    if (output.dtype && storedAs(*output.dtype, scope.import.options) != items[i].value.dtype()) {
      throw Error("the output '{}' is declared as {}, but its nodes give {}", output.name, *output.dtype,
                  items[i].value.dtype());
    }
    scope.import.result.outputs.push_back(output.name);
  }
  scope.builder.setResults(tensorsOf(items));
}

void checkSupported(const Import& import) {
  const GraphProto& graph = import.model.proto().graph();
  checkOperators(import);
  for (const ValueInfoProto& input : graph.input()) checkIsTensor(input, "input");
  for (const ValueInfoProto& output : graph.output()) checkIsTensor(output, "output");
}

void build(Import& import) {
  checkSupported(import);
  const GraphProto& graph = import.model.proto().graph();

  Program& program = import.result.program;
  program.operators = ops::registered();
  program.replicas = import.options.replicas;
  import.result.forward = program.addGraph("forward");
  Builder builder(program, import.result.forward, import.options.evaluator);
  Scope scope(import, builder);
  addParameters(scope);
  setResults(scope, scope.run(graph));
  // Initializers are emitted before their first use. The unused ones can still be asked for by name.
  for (const TensorProto& tensor : graph.initializer()) {
    if (ops::findDType(tensor.data_type())) scope.find(tensor.name());
  }
}

/// Imports once, or twice if the first time shows that some variables must be constants.
void buildWithConstants(Import& import) {
  import.askedVariables.emplace();
  build(import);
  if (import.askedVariables->empty()) return;
  import.askedVariables.reset();
  import.result = {};
  import.steps = import.draws = 0;
  build(import);
}

}  // namespace

Import::Import(const Model& source, const ImportOptions& given)
    : model(source), options(given), opsets(withImportsOf(source.proto(), {})) {
  for (const FunctionProto& function : model.proto().functions()) {
    functions_[{domainOf(function.domain()), function.name(), function.overload()}] = &function;
  }
}

const FunctionProto* Import::functionOf(const NodeProto& node) const {
  const auto found = functions_.find({domainOf(node.domain()), node.op_type(), node.overload()});
  return found == functions_.end() ? nullptr : found->second;
}

Opsets Import::opsetsOf(const FunctionProto& function) const { return withImportsOf(function, opsets); }

void Import::countStep() {
  if (++steps > maxSteps) throw Error("the model expands to more than {} nodes", maxSteps);
}

void checkSupported(const Model& model) { checkSupported(Import(model, {})); }

ImportedModel importModel(const Model& model, const ImportOptions& options) {
  Import import(model, options);
  try {
    buildWithConstants(import);
  } catch (const Error& error) {
    if (!import.seedWasNeeded) throw Error("{}: {}", model.name(), error.what());
    ImportOptions withFixedSeed = options;
    withFixedSeed.seedAsParameter = false;
    return importModel(model, withFixedSeed);
  }
  return std::move(import.result);
}

}  // namespace tilestep::onnx
