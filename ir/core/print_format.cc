#include "ir/core/print_format.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "ir/base/error.h"

namespace tilestep {
namespace {

/// PopART's numbers for them.
enum class Notation : std::uint8_t { Automatic, Fixed, Scientific, Shortest };

struct Format {
  explicit Format(const Attributes& given)
      : mostElements(setting(given, "summariseThreshold", 1000)),
        edgeItems(setting(given, "edgeItems", 3)),
        lineWidth(setting(given, "maxLineWidth", 75)),
        digits(setting(given, "digits", 8, 100)),
        notation(static_cast<Notation>(setting(given, "floatFormat", 0, 3))),
        separator(given.text("separator", " ")),
        open(given.text("openBracket", "[")),
        close(given.text("closeBracket", "]")) {}

  static std::int64_t setting(const Attributes& given, std::string_view name, std::int64_t fallback,
                              std::int64_t most = std::numeric_limits<std::int32_t>::max()) {
    const std::int64_t value = given.integer(name, fallback);
    if (value < 0 || value > most) throw Error("{} is {}, but must be from 0 to {}", name, value, most);
    return value;
  }

  std::int64_t mostElements;  ///< Larger tensors are abridged, unless it is 0.
  std::int64_t edgeItems;
  std::int64_t lineWidth;  ///< 0 never wraps.
  std::int64_t digits;     ///< 0 neither rounds nor aligns.
  Notation notation;
  std::string separator;
  std::string open;
  std::string close;
};

/// Stands among the indices of an axis for those that are left out.
constexpr std::int64_t gap = -1;

std::vector<Ints> shownIndices(const Format& format, const Tensor& value) {
  const bool abridges = format.mostElements > 0 && value.elements() > format.mostElements;
  std::vector<Ints> shown;
  for (const std::int64_t size : value.shape()) {
    const bool hasGap = abridges && size > 2 * format.edgeItems;
    Ints& indices = shown.emplace_back(range(hasGap ? format.edgeItems : size));
    if (!hasGap) continue;
    indices.push_back(gap);
    for (std::int64_t i = size - format.edgeItems; i < size; ++i) indices.push_back(i);
  }
  return shown;
}

/// The elements that are shown, as a vector.
Tensor shownElements(const Tensor& value, const std::vector<Ints>& shown) {
  Ints offsets{0};
  for (std::size_t axis = 0; axis < shown.size(); ++axis) {
    Ints inner;
    for (const std::int64_t outer : offsets) {
      for (const std::int64_t index : shown[axis]) {
        if (index != gap) inner.push_back(outer * value.shape()[axis] + index);
      }
    }
    offsets = std::move(inner);
  }
  Tensor elements = Tensor::uninitialized({value.dtype(), {std::ssize(offsets)}});
  const std::int64_t width = bytesOf(value.dtype());
  for (std::byte* to = elements.data(); const std::int64_t offset : offsets) {
    to = std::copy_n(value.data() + offset * width, width, to);
  }
  return elements;
}

/// One notation serves them all. The automatic one changes over where NumPy's does.
std::vector<std::string> wordsOfFloats(const Format& format, const Tensor& elements) {
  const std::vector<double> numbers = elements.toDoubles();
  double largest = 0, smallest = std::numeric_limits<double>::infinity();
  for (const double number : numbers) {
    if (!std::isfinite(number) || number == 0) continue;
    largest = std::max(largest, std::abs(number));
    smallest = std::min(smallest, std::abs(number));
  }
  const bool isSpread = largest >= 1e8 || smallest < 1e-4 || largest > 1e3 * smallest;
  const bool isScientific =
      format.notation == Notation::Scientific || (format.notation == Notation::Automatic && isSpread);
  const std::int64_t wholeDigits = std::ssize(fmt::format("{:.0f}", std::floor(largest)));
  std::vector<std::string> words;
  for (const double number : numbers) {
    if (format.notation == Notation::Shortest || format.digits == 0) {
      const bool isWide = elements.dtype() == DType::Float64;
      words.push_back(isWide ? fmt::format("{}", number) : fmt::format("{}", static_cast<float>(number)));
    } else if (isScientific) {
      words.push_back(fmt::format("{:.{}e}", number, format.digits - 1));
    } else {
      words.push_back(fmt::format("{:.{}f}", number, std::max<std::int64_t>(format.digits - wholeDigits, 0)));
    }
  }
  return words;
}

std::vector<std::string> wordsOf(const Format& format, const Tensor& elements) {
  std::vector<std::string> words;
  if (isFloat(elements.dtype())) {
    words = wordsOfFloats(format, elements);
  } else if (elements.dtype() == DType::UInt64) {
    for (const std::uint64_t number : elements.as<std::uint64_t>()) words.push_back(std::to_string(number));
  } else {
    for (const std::int64_t number : elements.toInts()) words.push_back(std::to_string(number));
  }
  std::size_t width = 0;
  for (const std::string& word : words) width = std::max(width, format.digits > 0 ? word.size() : 0);
  for (std::string& word : words) word = fmt::format("{:>{}}", word, width);
  return words;
}

class Writer {
 public:
  Writer(const Attributes& attributes, const Tensor& value)
      : format_(attributes),
        shown_(shownIndices(format_, value)),
        words_(wordsOf(format_, shownElements(value, shown_))),
        text_(attributes.text("title", "") + ": ") {
    writeFrom(0);
  }

  const std::string& text() const { return text_; }

 private:
  void writeFrom(std::size_t axis) {
    if (axis == shown_.size()) {
      text_ += words_[next_++];
      return;
    }
    text_ += format_.open;
    for (bool isFirst = true; const std::int64_t index : shown_[axis]) {
      if (!isFirst) separate(axis);
      isFirst = false;
      if (index == gap) {
        text_ += "...";
      } else {
        writeFrom(axis + 1);
      }
    }
    text_ += format_.close;
  }

  /// Each row starts a line, and so does an element that its line has no room for.
  void separate(std::size_t axis) {
    text_ += format_.separator;
    const std::size_t needed = text_.size() - lineStart_ + (next_ < words_.size() ? words_[next_].size() : 0);
    const bool isFull = format_.lineWidth > 0 && needed >= static_cast<std::size_t>(format_.lineWidth);
    if (axis + 1 == shown_.size() && !isFull) return;
    if (format_.separator.ends_with(' ')) text_.pop_back();
    text_ += '\n';
    lineStart_ = text_.size();
    text_.append(axis + 1, ' ');
  }

  Format format_;
  std::vector<Ints> shown_;
  std::vector<std::string> words_;
  std::string text_;
  std::size_t next_ = 0;
  std::size_t lineStart_ = 0;
};

}  // namespace

void checkPrintFormat(const Attributes& format) { [[maybe_unused]] const Format checked(format); }

std::string printed(const Attributes& format, const Tensor& value) { return Writer(format, value).text() + '\n'; }

}  // namespace tilestep
