#pragma once

// How users meet each field of RunOptions. The command line, Python, studies and a profile's settings are made from it.

#include <functional>
#include <variant>

#include "ir/core/run_options.h"
#include "ir/numerics/shape.h"

namespace tilestep {

/// The first alternative is for an option that is unset.
using OptionValue =
    std::variant<std::monostate, bool, std::int64_t, double, std::string, Ints, std::vector<std::string>,
                 std::map<std::string, std::int64_t>, std::map<std::string, std::string>>;

struct OptionField {
  std::string type;                  ///< As Python spells it.
  std::vector<std::string> choices;  ///< Empty unless it is one of a few words.
  std::function<OptionValue(const RunOptions&)> get;
  std::function<void(RunOptions&, const OptionValue&)> set;
};

struct Option {
  /// A profile lists it among its settings, unless it names a file or the profile's machine shows it.
  enum class Listed : std::uint8_t { Yes, No };

  std::string name;  ///< With underscores.
  OptionField field;
  std::string metavar;
  std::string help;
  Listed listed = Listed::Yes;
};

const std::vector<Option>& optionTable();

/// By name, as a profile lists them.
std::map<std::string, std::string> settingsOf(const RunOptions& options);

}  // namespace tilestep
