#include "traces/reader.h"

#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <optional>
#include <system_error>

#include "profile.pb.h"
#include "traces/format.h"

namespace tilestep::traces {
namespace {

/// The records of a file, one at a time.
class Records {
 public:
  explicit Records(std::istream& stream) : input_(&stream) {}

  /// False at the end of the file, and where it is cut short.
  bool next() {
    // A CodedInputStream counts its bytes in an int, so each record gets a new one.
    google::protobuf::io::CodedInputStream coded(&input_);
    int length = 0;
    const void* data = nullptr;
    if (!coded.GetDirectBufferPointer(&data, &length)) return false;
    isCut_ = !coded.ReadVarintSizeAsInt(&length) || !coded.ReadString(&bytes_, length);
    if (isCut_) return false;
    if (!record_.ParseFromString(bytes_)) throw std::invalid_argument("a record cannot be decoded");
    return true;
  }

  const pb::Record& record() const { return record_; }
  const std::string& bytes() const { return bytes_; }
  bool isCut() const { return isCut_; }

 private:
  google::protobuf::io::IstreamInputStream input_;
  std::string bytes_;
  pb::Record record_;
  bool isCut_ = false;
};

void readMagic(std::istream& stream, const std::string& source) {
  std::string magic(profileMagic.size(), '\0');
  stream.read(magic.data(), std::ssize(magic));
  if (magic == profileMagic) return;
  const char* hint = magic.starts_with("SQLite") ? "; Poplar's own profiles have another format" : "";
  throw ProfileError(fmt::format("{} is not a Tilestep profile{}", source, hint));
}

/// A run whose end has not been read yet.
struct OpenRun {
  Run run;
  std::vector<std::string> batches;
  std::vector<std::int64_t> freeAt;  ///< By tile group.

  void add(const Records& records, const StaticProgram& program) {
    for (const Event& event : decode(records.record().events(), program)) {
      const std::size_t group = groupOf(event);
      if (group >= freeAt.size()) freeAt.resize(group + 1);
      requireInRange(event.start >= freeAt[group], "an event's start");
      freeAt[group] = event.end;
      ++run.eventCount;
    }
    batches.push_back(records.bytes());
  }

  void end(std::int64_t cycles) {
    const std::int64_t lastEnd = freeAt.empty() ? 0 : std::ranges::max(freeAt);
    requireInRange(lastEnd <= cycles && cycles < largestFigure, "a run's length");
    run.cycles = cycles;
  }
};

}  // namespace

Profile::Profile(const std::string& path) {
  std::error_code ignored;
  const std::string file =
      std::filesystem::is_directory(path, ignored) ? (std::filesystem::path(path) / profileFileName).string() : path;
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw ProfileError(fmt::format("cannot read {}: {}", file, std::generic_category().message(errno)));
  read(stream, file);
}

Profile::Profile(std::istream& stream, const std::string& source) { read(stream, source); }

void Profile::read(std::istream& stream, const std::string& source) try {
  readMagic(stream, source);
  Records records(stream);
  const auto expect = [&](pb::Record::ContentCase content) -> const pb::Record& {
    if (!records.next()) throw ProfileError(fmt::format("{} is cut short, before the end of its program", source));
    if (records.record().content_case() != content) throw std::invalid_argument("it does not start with a program");
    return records.record();
  };
  formatVersion_ = expect(pb::Record::kVersion).version();
  requireInRange(formatVersion_ >= 1, "its version");
  if (formatVersion_ > newestFormat) {
    throw ProfileError(fmt::format("{} has format version {}, and this Tilestep reads up to {}; upgrade it", source,
                                   formatVersion_, newestFormat));
  }
  program_ = decode(expect(pb::Record::kProgram).program());

  std::optional<OpenRun> open;
  while (records.next()) {
    const pb::Record& record = records.record();
    if (record.content_case() == pb::Record::CONTENT_NOT_SET) continue;  // A later release's.
    if (record.has_run_begin() && !open) {
      open = OpenRun{.run = {.entry = record.run_begin().entry(), .name = record.run_begin().name()}};
      open->run.links.resize(program_.network.links.size());
    } else if (record.has_events() && open) {
      open->add(records, program_);
    } else if (record.has_link_loads() && open) {
      open->run.links = decode(record.link_loads(), program_);
    } else if (record.has_run_end() && open) {
      open->end(record.run_end());
      runs_.push_back(std::move(open->run));
      batches_.push_back(std::move(open->batches));
      open.reset();
    } else {
      throw std::invalid_argument("its records are out of order");
    }
  }
  if (open || records.isCut()) {
    warning_ = fmt::format("{} is cut short in run {}, which is left out", source, runs_.size());
  }
} catch (const std::invalid_argument& fault) {
  throw ProfileError(fmt::format("{} is damaged: {}", source, fault.what()));
}

void Profile::replay(std::size_t run, Recorder& recorder) const {
  recorder.beginRun(runs_.at(run).entry);
  pb::Record record;
  for (const std::string& batch : batches_[run]) {
    record.ParseFromString(batch);
    for (const Event& event : decode(record.events(), program_)) recorder.record(event);
  }
  recorder.recordLinks(runs_[run].links);
  recorder.endRun(runs_[run].cycles);
}

Summary Profile::summary(std::size_t run) const {
  Analyser analyser(program_);
  replay(run, analyser);
  return analyser.summary();
}

}  // namespace tilestep::traces
