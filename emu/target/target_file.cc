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
#include "emu/target/topology.h"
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

std::string inQuotes(const std::string& text) {
  std::ostringstream stream;
  stream << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return stream.str();
}

/// A value as `--set` would take it.
std::string textOf(const toml::node& node) {
  if (node.is_string()) return *node.value<std::string>();
  if (node.is_floating_point()) return fmt::format("{}", *node.value<double>());
  std::ostringstream stream;
  stream << toml::toml_formatter(node, toml::format_flags::allow_unicode_strings);
  return stream.str();
}

template <class Number>
std::string asToml(Number value) {
  return fmt::format("{}", value);
}
std::string asToml(const std::string& value) { return value.starts_with('[') ? value : inQuotes(value); }
std::string asToml(std::optional<Bytes> value) { return value ? asToml(*value) : inQuotes("auto"); }

ListedLink::End endOf(const toml::node& node) {
  constexpr std::int64_t mostIpus = 1024;
  if (node.is_string()) return *node.value<std::string>();
  const std::int64_t ipu = node.value_exact<std::int64_t>().value_or(-1);
  if (ipu < 0 || ipu >= mostIpus) throw Error("an end is an IPU from 0 to {}, or a switch's name", mostIpus - 1);
  return ipu;
}

ListedLink linkOf(const toml::node& node) {
  const toml::array* const parts = node.as_array();
  if (parts == nullptr || parts->size() < 2 || parts->size() > 4) {
    throw Error("a link is [END, END], and then may have its bytes a second and its latency in cycles");
  }
  ListedLink link{endOf((*parts)[0]), endOf((*parts)[1])};
  if (link.one == link.other) throw Error("its ends are the same");
  // The link's own figures have the ranges of the keys that they stand in for.
  Target own;
  const auto read = [&](std::string_view key, const toml::node& part) {
    assign(own, key, part.is_number() ? part.value<double>() : std::nullopt, textOf(part));
    return own.ipuLink;
  };
  if (parts->size() > 2) link.bytesPerSecond = read("ipu_link.bytes_per_second", (*parts)[2]).bytesPerSecond;
  if (parts->size() > 3) link.latency = read("ipu_link.rail_cycles", (*parts)[3]).railCycles;
  return link;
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
    if (!base && format == 1) useHostLinkForRemoteMemory();
    return target_;
  }

 private:
  /// The machines of format 1 keep their remote buffers on the host.
  void useHostLinkForRemoteMemory() {
    const Target::HostLink& link = target_.hostLink;
    Target own{.remoteMemory = {.bytesPerSecond = link.bytesPerSecond,
                                .latencyCycles = link.latencyCycles,
                                .ipus = link.ipus,
                                .packetBytes = link.readPacketBytes,
                                .packetOverheadBytes = link.packetHeaderBytes}};
    const std::vector<Key> defaults = keysOf(own), keys = keysOf(target_);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (!keys[i].name.starts_with("remote_memory.") || given_.contains(std::string(keys[i].name))) continue;
      std::visit([&]<class Field>(Field* field) { *field = *std::get<Field*>(defaults[i].field); }, keys[i].field);
    }
  }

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
        assign(target_, name, value, textOf(node));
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

std::vector<ListedLink> parseLinks(std::string_view text) {
  constexpr std::size_t mostLinks = 8192;
  const std::string line = fmt::format("links = {}", text);
  checkCharacters(line, "ipu_link.topology");
  toml::table table;
  try {
    table = toml::parse(line);
  } catch (const toml::parse_error& error) {
    throw Error("ipu_link.topology is not a TOML array: {}", error.description());
  }
  const toml::array* const entries = table.get_as<toml::array>("links");
  if (entries == nullptr || table.size() > 1 || entries->size() > mostLinks) {
    throw Error("ipu_link.topology must be one list of up to {} links", mostLinks);
  }
  std::vector<ListedLink> links;
  for (const toml::node& entry : *entries) {
    try {
      links.push_back(linkOf(entry));
    } catch (const Error& error) {
      throw Error("ipu_link.topology has the link {}: {}", textOf(entry), error.what());
    }
  }
  return links;
}

std::string toToml(const std::vector<ListedLink>& links) {
  std::vector<std::string> entries;
  for (const ListedLink& link : links) {
    std::vector<std::string> parts;
    for (const ListedLink::End& end : {link.one, link.other}) {
      const auto* const name = std::get_if<std::string>(&end);
      parts.push_back(name != nullptr ? inQuotes(*name) : asToml(std::get<std::int64_t>(end)));
    }
    if (link.bytesPerSecond) parts.push_back(asToml(*link.bytesPerSecond));
    if (link.latency) parts.push_back(asToml(*link.latency));
    entries.push_back(fmt::format("[{}]", fmt::join(parts, ", ")));
  }
  return fmt::format("[{}]", fmt::join(entries, ", "));
}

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
  std::string text = fmt::format("format = {}\nname = {}\n", formatVersion, inQuotes(target.name));
  Target copy = target;
  std::string_view table;
  for (const Key& key : keysOf(copy)) {
    const std::size_t dot = key.name.find('.');
    if (dot != std::string_view::npos && key.name.substr(0, dot) != table) {
      table = key.name.substr(0, dot);
      text += fmt::format("\n[{}]\n", table);
    }
    std::visit([&](const auto* field) { text += fmt::format("{} = {}\n", key.name.substr(dot + 1), asToml(*field)); },
               key.field);
  }
  return text;
}

}  // namespace tilestep::emu
