#include "emu/target/target.h"

#include <fmt/format.h>

// Some of the assertions in toml++ are about its input, and come just before the error that it would report.
#define TOML_ASSERT(condition) static_assert(true)
#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <utility>
#include <variant>

#include "ir/core/error.h"

namespace tilestep::emu {
namespace {

constexpr std::int64_t formatVersion = 1;
constexpr std::uintmax_t maxFileBytes = 1 << 20;

const std::vector<std::pair<std::string, std::string>>& presets() {
  static const std::vector<std::pair<std::string, std::string>> all{
#include "presets.inc"
  };
  return all;
}

struct Key {
  std::string_view name;
  std::variant<std::int64_t*, double*> field;
  double least;
  double most;
};

/// Every key, bound to its field of `target`. The ranges keep all cycle counts and addresses far from overflow.
std::vector<Key> keysOf(Target& target) {
  constexpr double longest = 1e9, widest = 1 << 16, fastest = 1e15;
  auto& [name, clockHz, tile, amp, exchange, sync, host, link] = target;
  return {
      {"clock_hz", &clockHz, 1e3, 1e11},
      {"tile.count", &tile.count, 1, 16384},
      {"tile.memory_bytes", &tile.memoryBytes, 64, 1 << 30},
      {"tile.reserved_bytes", &tile.reservedBytes, 0, 1 << 30},
      {"tile.workers", &tile.workers, 1, 16},
      {"tile.dispatch_cycles", &tile.dispatchCycles, 0, longest},
      {"tile.copy_bytes_per_cycle", &tile.copyBytesPerCycle, 1, widest},
      {"amp.float16_macs_per_cycle", &amp.float16MacsPerCycle, 1, widest},
      {"amp.mixed_macs_per_cycle", &amp.mixedMacsPerCycle, 1, widest},
      {"amp.float32_macs_per_cycle", &amp.float32MacsPerCycle, 1, widest},
      {"amp.weight_bytes_per_cycle", &amp.weightBytesPerCycle, 1, widest},
      {"exchange.bytes_per_cycle", &exchange.bytesPerCycle, 1, widest},
      {"exchange.paired_bytes_per_cycle", &exchange.pairedBytesPerCycle, 0, widest},
      {"exchange.latency_cycles", &exchange.latencyCycles, 1, longest},
      {"exchange.cycles_per_row", &exchange.cyclesPerRow, 0, 1e4},
      {"exchange.cycles_per_column", &exchange.cyclesPerColumn, 0, 1e4},
      {"exchange.tiles_per_row", &exchange.tilesPerRow, 1, widest},
      {"sync.internal_cycles", &sync.internalCycles, 0, longest},
      {"sync.external_cycles", &sync.externalCycles, 0, longest},
      {"host_link.bytes_per_second", &host.bytesPerSecond, 1e5, fastest},
      {"host_link.ipus", &host.ipus, 1, 1024},
      {"host_link.latency_cycles", &host.latencyCycles, 0, longest},
      {"host_link.begin_cycles", &host.beginCycles, 0, longest},
      {"host_link.end_cycles", &host.endCycles, 0, longest},
      {"host_link.turnaround_cycles", &host.turnaroundCycles, 0, longest},
      {"host_link.refill_bytes_per_second", &host.refillBytesPerSecond, 1e5, fastest},
      {"host_link.contexts", &host.contexts, 1, widest},
      {"host_link.packet_header_bytes", &host.packetHeaderBytes, 0, 1024},
      {"host_link.read_packet_bytes", &host.readPacketBytes, 4, longest},
      {"host_link.write_packet_bytes", &host.writePacketBytes, 4, longest},
      {"ipu_link.bytes_per_second", &link.bytesPerSecond, 1e5, fastest},
      {"ipu_link.rail_cycles", &link.railCycles, 0, longest},
      {"ipu_link.rung_cycles", &link.rungCycles, 0, longest},
      {"ipu_link.hop_cycles", &link.hopCycles, 0, longest},
  };
}

/// `value` is absent if what the user wrote, `written`, is not a number.
void assign(Target& target, std::string_view name, std::optional<double> value, std::string_view written) {
  const std::vector<Key> keys = keysOf(target);
  const auto key = std::ranges::find(keys, name, &Key::name);
  if (key == keys.end()) throw Error("'{}' is not a target key{}", name, didYouMean(name, targetKeys()));
  const bool isWhole = std::holds_alternative<std::int64_t*>(key->field);
  const bool inRange = value && *value >= key->least && *value <= key->most;
  if (!inRange || (isWhole && *value != std::floor(*value))) {
    throw Error("{} must be a {}number from {} to {}, but is {}", name, isWhole ? "whole " : "", key->least, key->most,
                written);
  }
  std::visit([&]<class T>(T* field) { *field = static_cast<T>(*value); }, key->field);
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
      throw Error("{}:{}: has a character that is not ASCII, such as a curly quote, outside a string", source, line);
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
    if (const toml::node* format = file.get("format");
        format != nullptr && format->value<std::int64_t>() != formatVersion) {
      const bool isNewer = format->is_integer() && format->value<std::int64_t>() > formatVersion;
      throw Error("{}: format must be the number {}{}", where(*format), formatVersion,
                  isNewer ? "; upgrade Tilestep to read a later one" : "");
    }
    const std::optional<std::string> base = takeText(file, "base"), name = takeText(file, "name");
    if (base) target_ = parseTarget(presetText(*base), *base);
    target_.name = name.value_or(std::filesystem::path(source_).stem().string());
    file.erase("format");
    readTable(file, "");
    for (const std::string& key : targetKeys()) {
      if (!base && !given_.contains(key)) {
        throw Error("{}: the key {} is missing; give it, or take the rest from a preset with base = \"mk2\"", source_,
                    key);
      }
    }
    return target_;
  }

 private:
  std::string where(const toml::node& node) const { return fmt::format("{}:{}", source_, node.source().begin.line); }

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

std::vector<std::string> targetKeys() {
  Target any;
  std::vector<std::string> names;
  for (const Key& key : keysOf(any)) names.emplace_back(key.name);
  return names;
}

Target parseTarget(std::string_view toml, const std::string& source) {
  if (toml.starts_with("\xff\xfe") || toml.starts_with("\xfe\xff"))
    throw Error("{}: is UTF-16; save it as UTF-8", source);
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

void setKey(Target& target, std::string_view key, std::string_view value) {
  std::string digits(value);
  std::erase_if(digits, [](char letter) { return letter == '_' || letter == ' '; });
  double number = 0;
  const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  const bool isNumber = fault == std::errc{} && end == digits.data() + digits.size();
  assign(target, key, isNumber ? std::optional(number) : std::nullopt, fmt::format("'{}'", value));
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
