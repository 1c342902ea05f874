#include "bindings/cpp/option_table.h"

#include <fmt/format.h>

#include "ir/base/error.h"

namespace tilestep {
namespace {

/// A field that holds its value as it is.
template <class Held, class Field>
OptionField plain(const char* type, Field RunOptions::* member) {
  return {.type = type,
          .get = [member](const RunOptions& options) { return OptionValue(static_cast<Held>(options.*member)); },
          .set = [member](RunOptions& options, const OptionValue& value) { options.*member = std::get<Held>(value); }};
}

OptionField flag(bool RunOptions::* member) { return plain<bool>("bool", member); }

template <class Integer>
OptionField number(Integer RunOptions::* member) {
  return plain<std::int64_t>("int", member);
}

template <class Value>
OptionField table(const char* type, std::map<std::string, Value> RunOptions::* member) {
  OptionField field = plain<std::map<std::string, Value>>(type, member);
  field.set = [member](RunOptions& options, const OptionValue& value) {
    // An empty table may have come as one of the other kind.
    const auto* const given = std::get_if<std::map<std::string, Value>>(&value);
    options.*member = given != nullptr ? *given : std::map<std::string, Value>{};
  };
  return field;
}

OptionField negated(bool RunOptions::* member) {
  return {.type = "bool",
          .get = [member](const RunOptions& options) { return OptionValue(!(options.*member)); },
          .set = [member](RunOptions& options, const OptionValue& value) { options.*member = !std::get<bool>(value); }};
}

OptionField optionalReal(std::optional<double> RunOptions::* member) {
  return {.type = "float | None",
          .get =
              [member](const RunOptions& options) {
                return options.*member ? OptionValue(*(options.*member)) : OptionValue();
              },
          .set =
              [member](RunOptions& options, const OptionValue& value) {
                const auto* const whole = std::get_if<std::int64_t>(&value);
                const double* const real = std::get_if<double>(&value);
                options.*member = std::nullopt;
                if (whole != nullptr) options.*member = static_cast<double>(*whole);
                if (real != nullptr) options.*member = *real;
              }};
}

/// The field is empty where there is none.
OptionField optionalText(std::string RunOptions::* member, const char* type = "str | None") {
  return {.type = type,
          .get = [member](
                     const RunOptions& options) { return (options.*member).empty() ? OptionValue() : options.*member; },
          .set =
              [member](RunOptions& options, const OptionValue& value) {
                options.*member = value.index() == 0 ? "" : std::get<std::string>(value);
              }};
}

OptionField path(std::string RunOptions::* member) { return optionalText(member, "FilePath | None"); }

OptionField patterns(std::vector<std::string> RunOptions::* member) {
  OptionField field = plain<std::vector<std::string>>("str | Sequence[str]", member);
  field.set = [member](RunOptions& options, const OptionValue& value) {
    // An empty list may have come as one of numbers.
    (options.*member).clear();
    if (const auto* const one = std::get_if<std::string>(&value)) options.*member = {*one};
    if (const auto* const all = std::get_if<std::vector<std::string>>(&value)) options.*member = *all;
  };
  return field;
}

OptionField halfOpenRange(std::optional<std::pair<std::int64_t, std::int64_t>> RunOptions::* member) {
  return {.type = "Sequence[int] | None",
          .get =
              [member](const RunOptions& options) {
                const auto& ends = options.*member;
                return ends ? OptionValue(Ints{ends->first, ends->second}) : OptionValue();
              },
          .set =
              [member](RunOptions& options, const OptionValue& value) {
                const Ints* const ends = std::get_if<Ints>(&value);
                options.*member = ends != nullptr ? std::optional(std::pair(ends->at(0), ends->at(1))) : std::nullopt;
              }};
}

/// `last` is the enumeration's last value.
template <class Enum>
OptionField choice(Enum RunOptions::* member, Enum last) {
  std::vector<std::string> names;
  for (int value = 0; value <= static_cast<int>(last); ++value) names.emplace_back(nameOf(static_cast<Enum>(value)));
  return {.type = "str",
          .choices = names,
          .get = [member](const RunOptions& options) { return OptionValue(std::string(nameOf(options.*member))); },
          .set =
              [member, names](RunOptions& options, const OptionValue& value) {
                options.*member = static_cast<Enum>(positionOfChoice("choice", std::get<std::string>(value), names));
              }};
}

struct AsText {
  std::string operator()(std::monostate /*unset*/) const { return ""; }
  template <class Item>
  std::string operator()(const std::vector<Item>& items) const {
    return fmt::to_string(fmt::join(items, ","));
  }
  template <class Value>
  std::string operator()(const std::map<std::string, Value>& entries) const {
    std::vector<std::string> pairs;
    for (const auto& [name, value] : entries) pairs.push_back(fmt::format("{}={}", name, value));
    return fmt::to_string(fmt::join(pairs, ","));
  }
  template <class Scalar>
  std::string operator()(const Scalar& value) const {
    return fmt::to_string(value);
  }
};

}  // namespace

const std::vector<Option>& optionTable() {
  using O = RunOptions;
  constexpr Option::Listed unlisted = Option::Listed::No;
  static const std::vector<Option> options{
      {"seed", number(&O::seed), "N", "Seeds random inputs, random ops and stochastic rounding."},
      {"dim", table("Mapping[str, int]", &O::dimensions), "NAME=N",
       "Bind a symbolic dimension. Given inputs bind theirs."},
      {"batches", number(&O::batches), "N", "Trips of the step loop."},
      {"inner_batches", number(&O::innerBatches), "N", "Trips of a loop inside it."},
      {"replicas", number(&O::replicas), "N", "Copies of the model, each with data of its own.", unlisted},
      {"precision", choice(&O::precision, Precision::Float8), "",
       "Run a float32 model in this type. float8 is for the operands of products."},
      {"keep_float32", patterns(&O::keepFloat32), "PATTERN",
       "Leave the ops of this type or name in float32. May be repeated."},
      {"carry", table("Mapping[str, str]", &O::carry), "OUTPUT=INPUT",
       "Keep an output on the chip as the next batch's input. * matches alike on both sides."},
      {"train", optionalText(&O::train), "LOSS", "Make each batch a training step that lowers the mean of this value."},
      {"optimizer", choice(&O::optimizer, OptimizerKind::Lamb), "", "For --train; sgd by default."},
      {"learning_rate", optionalReal(&O::learningRate), "RATE",
       "For --train; by default 0.01 for sgd, and 0.001 for the others."},
      {"freeze", patterns(&O::freeze), "PATTERN", "Do not train the weights of this name. May be repeated."},
      {"recompute", flag(&O::recompute), "", "Train in less memory, by working out activations again."},
      {"backend", choice(&O::backend, Backend::Check), "", "The emulator (the default), the interpreter, or both."},
      {"timing_only", flag(&O::timingOnly), "", "Count the same cycles without computing values."},
      {"clocked", flag(&O::clocked), "", "Tick every tile on a clock. It is slow, and gives the same cycles."},
      {"vcd", path(&O::vcd), "FILE", "Write the waveforms of a clocked run.", unlisted},
      {"vcd_tiles", halfOpenRange(&O::vcdTiles), "FIRST:END", "The tiles in the waveforms.", unlisted},
      {"vcd_cycles", halfOpenRange(&O::vcdCycles), "FIRST:END", "The cycles in the waveforms.", unlisted},
      {"no_host_io", negated(&O::hostIo), "", "Inputs start on the tiles and outputs stay there."},
      {"rearrange_inputs_on_host", flag(&O::rearrangeInputsOnHost), "", "The host takes time to rearrange each input."},
      {"rearrange_outputs_on_host", flag(&O::rearrangeOutputsOnHost), "",
       "The host takes time to rearrange each output."},
      {"target", plain<std::string>("str", &O::target), "PRESET|FILE.toml",
       "The machine; mk2 by default. See `tilestep targets`.", unlisted},
      {"set", table("Mapping[str, object]", &O::set), "KEY=VALUE", "Change a key of the target. May be repeated.",
       unlisted},
      {"ipus", number(&O::ipus), "N", "IPUs per replica, with a balanced cut unless the model is annotated.", unlisted},
      {"cuts", plain<Ints>("Sequence[int]", &O::cuts), "N,...", "The op at which each IPU after the first starts."},
      {"pipeline", flag(&O::pipeline), "", "Let the IPUs work on different batches at once."},
      {"tensor_parallel", number(&O::tensorParallel), "N", "Split the large products of each IPU over N IPUs."},
      {"stream_weights", flag(&O::streamWeights), "",
       "Keep the weights in streaming memory. IO tiles load them ahead."},
      {"io_tiles", number(&O::ioTiles), "N", "Tiles of each IPU that are set aside for transfers.", unlisted},
      {"strategy", choice(&O::strategy, Strategy::OverlapLoops), "",
       "When host transfers run; just in time by default."},
      {"partials", choice(&O::partials, Partials::Half), "",
       "The accumulator of float16 dot and conv; float by default."},
      {"memory_proportion", optionalReal(&O::memoryProportion), "P",
       "Keep a product's temporaries within this share of a tile; by default, within the room left."},
      {"no_outlining", negated(&O::outlining), "", "Give repeated layers code of their own."},
      {"outline_threshold", optionalReal(&O::outlineThreshold), "WORTH",
       "Repeated steps share their code only if they are worth this much."},
      {"floating_point_checks", flag(&O::floatingPointChecks), "",
       "Stop at the first op that makes a NaN or an infinity."},
      {"stochastic_rounding", flag(&O::stochasticRounding), "", "Round to float16 at random."},
      {"profile", path(&O::profile), "DIR", "Write DIR/profile.pop.", unlisted},
  };
  return options;
}

std::map<std::string, std::string> settingsOf(const RunOptions& options) {
  std::map<std::string, std::string> settings;
  for (const Option& option : optionTable()) {
    std::string text = std::visit(AsText{}, option.field.get(options));
    if (option.listed == Option::Listed::Yes && !text.empty()) settings[option.name] = std::move(text);
  }
  return settings;
}

}  // namespace tilestep
