// Targets as TOML: the presets, and users' own files.

#include <fmt/format.h>

// Some of the assertions in toml++ are about its input, and come just before the error that it would report.
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>

#include "emu/target/keys.h"
#include "ir/base/error.h"

namespace tilestep::emu {
namespace {

constexpr std::int64_t formatVersion = 2;
constexpr std::uintmax_t maxFileBytes = 1 << 20;

const std::vector<std::pair<std::string, std::string>>& presets() {
  static const std::vector<std::pair<std::string, std::string>> all{
#include "presets.inc"
  };
  return all;
}

/// TOML allows other characters than ASCII only in strings and comments, and toml++ 3.3 has undefined behaviour on some
/// that stand elsewhere. No key needs a string of several lines, so each line is taken by itself.
void checkCharacters(std::string_view toml, const std::string& source) {
  constexpr std::string_view byteOrderMark = "\xef\xbb\xbf";
  if (toml.starts_with(byteOrderMark)) toml.remove_prefix(byteOrderMark.size());
  std::int64_t line = 1;
  char opener = 0;  // Of the string or comment that is open.
  bool isEscaped = false;
  for (const char letter : toml) {
    if (static_cast<unsigned char>(letter) > 127 && (opener == 0 || isEscaped)) {
      throw Error(
          "{}:{}: has a character that is not ASCII, such as a curly quote, outside a string; or it is UTF-16, "
          "and must be saved as UTF-8",
          source, line);
    }
    const bool wasEscaped = std::exchange(isEscaped, !isEscaped && opener == '"' && letter == '\\');
    if (letter == '\n') ++line;
    if (letter == '\n' || (letter == opener && opener != '#' && !wasEscaped)) {
      opener = 0;
    } else if (opener == 0 && (letter == '"' || letter == '\'' || letter == '#')) {
      opener = letter;
    }
  }
}

class TargetReader {
 public:
  explicit TargetReader(std::string source) : source_(std::move(source)) {}

  Target read(toml::table file) {
    const std::int64_t format = takeFormat(file);
    const std::optional<std::string> base = takeText(file, "base"), name = takeText(file, "name");
    if (base) target_ = parseTarget(presetText(*base), *base);
    target_.name = name.value_or(std::filesystem::path(source_).stem().string());
    readTable(file, "");
    for (const Key& key : keysOf(target_)) {
      if (!base && key.sinceFormat <= format && !given_.contains(std::string(key.name))) {
        throw Error("{}: the key {} is missing; give it, or take the rest from a preset with base = \"mk2\"", source_,
                    key.name);
      }
    }
    return target_;
  }

 private:
  std::string where(const toml::node& node) const { return fmt::format("{}:{}", source_, node.source().begin.line); }

  /// A file that names no format is of the first.
  std::int64_t takeFormat(toml::table& file) const {
    const toml::node* const node = file.get("format");
    if (node == nullptr) return 1;
    const std::int64_t format = node->value<std::int64_t>().value_or(0);
    if (format < 1 || format > formatVersion) {
      throw Error("{}: format must be a whole number from 1 to {}{}", where(*node), formatVersion,
                  format > formatVersion ? "; upgrade Tilestep to read a later one" : "");
    }
    file.erase("format");
    return format;
  }

  std::optional<std::string> takeText(toml::table& file, std::string_view key) const {
    const toml::node* const node = file.get(key);
    if (node == nullptr) return {};
    if (!node->is_string()) throw Error("{}: {} must be a string", where(*node), key);
    std::optional<std::string> text = node->value<std::string>();
    file.erase(key);
    return text;
  }

  void readTable(const toml::table& table, const std::string& prefix) {
    for (const auto& [key, node] : table) {
      const std::string name = prefix + std::string(key.str());
      if (const toml::table* inner = node.as_table()) {
        readTable(*inner, name + ".");
        continue;
      }
      if (!given_.insert(name).second) throw Error("{}: {} is given twice", where(node), name);
      const std::optional<double> value = node.is_number() ? node.value<double>() : std::nullopt;
      try {
        assign(target_, name, value, value ? fmt::format("{}", *value) : "not a number");
      } catch (const Error& error) {
        throw Error("{}: {}", where(node), error.what());
      }
    }
  }

  std::string source_;
  Target target_;
  std::set<std::string> given_;
};

}  // namespace

std::vector<std::string> presetNames() {
  std::vector<std::string> names;
  for (const auto& [name, text] : presets()) names.push_back(name);
  return names;
}

std::string presetText(const std::string& name) {
  for (const auto& [candidate, text] : presets()) {
    if (candidate == name) return text;
  }
  throw Error("'{}' is not one of the presets {}{}", name, fmt::join(presetNames(), ", "),
              didYouMean(name, presetNames()));
}

Target parseTarget(std::string_view toml, const std::string& source) {
  checkCharacters(toml, source);
  try {
    return TargetReader(source).read(toml::parse(toml));
  } catch (const toml::parse_error& error) {
    throw Error("{}:{}: is not valid TOML: {}", source, error.source().begin.line, error.description());
  }
}

Target loadTarget(const std::string& nameOrPath) {
  const std::vector<std::string> names = presetNames();
  if (std::ranges::find(names, nameOrPath) != names.end()) return parseTarget(presetText(nameOrPath), nameOrPath);
  std::error_code fault;
  const std::uintmax_t size = std::filesystem::file_size(nameOrPath, fault);
  std::ifstream file(nameOrPath, std::ios::binary);
  if (fault || !file) {
    throw Error("the target '{}' is neither a readable file nor one of the presets {}{}", nameOrPath,
                fmt::join(names, ", "), didYouMean(nameOrPath, names));
  }
  if (size > maxFileBytes) throw Error("{}: is too large to be a target file", nameOrPath);
  std::string text(size, '\0');
  file.read(text.data(), std::ssize(text));
  return parseTarget(text, nameOrPath);
}

std::string toToml(const Target& target) {
  std::ostringstream quotedName;
  quotedName << toml::value(target.name);
  std::string text = fmt::format("format = {}\nname = {}\n", formatVersion, quotedName.str());
  Target copy = target;
  std::string_view table;
  for (const Key& key : keysOf(copy)) {
    const std::size_t dot = key.name.find('.');
    if (dot != std::string_view::npos && key.name.substr(0, dot) != table) {
      table = key.name.substr(0, dot);
      text += fmt::format("\n[{}]\n", table);
    }
    std::visit([&](const auto* field) { text += fmt::format("{} = {}\n", key.name.substr(dot + 1), *field); },
               key.field);
  }
  return text;
}

}  // namespace tilestep::emu
