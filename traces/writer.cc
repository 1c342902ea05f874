#include "traces/writer.h"

#include <fmt/core.h>
#include <google/protobuf/io/coded_stream.h>

#include <array>
#include <sstream>
#include <utility>

#include "profile.pb.h"
#include "traces/format.h"
#include "traces/pending_file.h"

namespace tilestep::traces {
namespace {

constexpr std::size_t eventsPerRecord = 8192;

void append(PendingFile& file, const pb::Record& record) {
  std::string bytes;
  if (!record.SerializeToString(&bytes)) throw ProfileError("the program is too large for a profile: over 2 GiB");
  std::array<std::uint8_t, 10> length{};
  auto* end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(bytes.size(), length.data());
  file.append(std::string(length.data(), end) + bytes);
}

}  // namespace

struct ProfileWriter::State {
  explicit State(const WriterOptions& options)
      : file(options.folder.empty() ? "" : fmt::format("{}/{}", options.folder, profileFileName)),
        runsLeft(options.maxRuns) {}

  void writeEvents() {
    pb::Record record;
    encode(events, *record.mutable_events());
    append(file, record);
    events.clear();
  }

  void dropUnfinishedRun() {
    recording = false;
    events.clear();
    file.truncate(wholeBytes);
  }

  PendingFile file;
  std::int64_t runsLeft;
  std::int64_t wholeBytes = 0;  ///< Up to the end of the last run that ended.
  bool recording = false;
  std::string nextName;
  std::vector<Event> events;
};

ProfileWriter::ProfileWriter(const StaticProgram& program, const WriterOptions& options)
    : state_(std::make_unique<State>(options)) {
  state_->file.append(profileMagic);
  pb::Record record;
  record.set_version(newestFormat);
  append(state_->file, record);
  encode(program, *record.mutable_program());
  append(state_->file, record);
  state_->wholeBytes = state_->file.size();
}

ProfileWriter::~ProfileWriter() {
  try {
    state_->dropUnfinishedRun();
  } catch (const ProfileError&) {  // NOLINT(bugprone-empty-catch): readers stop at the last whole run anyway.
  }
}

void ProfileWriter::beginRun(const std::string& entry) {
  state_->dropUnfinishedRun();
  if (entry == "load" || entry == "save" || state_->runsLeft <= 0) return;
  pb::Record record;
  record.mutable_run_begin()->set_entry(entry);
  record.mutable_run_begin()->set_name(std::exchange(state_->nextName, {}));
  append(state_->file, record);
  state_->recording = true;
}

void ProfileWriter::record(const Event& event) {
  if (!state_->recording) return;
  state_->events.push_back(event);
  if (state_->events.size() == eventsPerRecord) state_->writeEvents();
}

void ProfileWriter::recordLinks(const std::vector<LinkLoad>& loads) {
  if (!state_->recording || loads.empty()) return;
  state_->writeEvents();
  pb::Record record;
  encode(loads, *record.mutable_link_loads());
  append(state_->file, record);
}

void ProfileWriter::endRun(std::int64_t cycles) {
  if (!state_->recording) return;
  state_->writeEvents();
  pb::Record record;
  record.set_run_end(cycles);
  append(state_->file, record);
  state_->wholeBytes = state_->file.size();
  --state_->runsLeft;
  publish();
}

void ProfileWriter::nameNextRun(const std::string& name) { state_->nextName = name; }

void ProfileWriter::publish() {
  state_->dropUnfinishedRun();
  state_->file.publish();
}

Profile ProfileWriter::read() {
  std::string bytes = state_->file.contents();
  bytes.resize(state_->wholeBytes);
  std::istringstream stream(std::move(bytes));
  return {stream, "the session's profile"};
}

}  // namespace tilestep::traces
