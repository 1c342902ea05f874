#include "bindings/cpp/check/referee.h"

#include <cmath>
#include <utility>

#include "bindings/cpp/check/float64.h"
#include "bindings/cpp/check/tolerances.h"
#include "ir/passes/probes.h"

namespace tilestep {
namespace {

/// What an op waits to be shown.
std::vector<Source> sourcesOf(const interp::Visit& at) {
  std::vector<Source> sources;
  if (at.op.kind == OpKind::HostLoad || at.op.kind == OpKind::HostStore) sources.emplace_back(at.op.stream());
  for (const ValueId output : at.op.outputs) {
    if (at.graph[output].probe) sources.emplace_back(at.graph[output].probe);
  }
  return sources;
}

/// `expected` as a dump of `dtype` would hold it.
Tensor asDumped(const Tensor& expected, DType dtype) { return expected.converted(dtype).converted(DType::Float64); }

std::int64_t countInexact(const Tensor& actual, const Tensor& expected) {
  const auto differ = [](double lhs, double rhs) { return lhs != rhs && !(std::isnan(lhs) && std::isnan(rhs)); };
  const Tensor marks = mapped(differ, actual.converted(DType::Float64), asDumped(expected, actual.dtype()));
  return std::ranges::count(marks.as<double>(), 1);
}

}  // namespace

std::string onTheHost(const std::string& name) { return name + " (on the host)"; }

std::optional<Tensor> Referee::Channel::take() {
  ++taken;
  if (waiting.empty()) return std::nullopt;
  Tensor value = std::move(waiting.front());
  waiting.pop_front();
  return value;
}

Referee::Referee(const Reference& reference, const std::string& entry, std::set<Source> offered,
                 const Standard& standard, interp::Memory memory, RunHooks hooks)
    : reference_(reference),
      offered_(std::move(offered)),
      standard_(standard),
      hooks_(std::move(hooks)),
      memory_(std::move(memory)),
      plain_(reference.program(), memory_, hooks_),
      walk_(reference.program(), *this, reference.program().entry(entry), reference.program().replicas) {
  walk_.progress = hooks_.progress;
}

std::set<Source> Referee::offerOf(const Reference& reference, const std::string& entry,
                                  const std::map<ProbeId, double>& counts) {
  const Program& program = reference.program();
  std::set<Source> offered;
  for (const std::int64_t stream : range(std::ssize(program.streams))) offered.emplace(StreamId{stream});
  for (const auto& [probe, count] : passes::probeCounts(program, program.entry(entry))) {
    if (counts.contains(probe) && counts.at(probe) == count) offered.emplace(probe);
  }
  return offered;
}

void Referee::show(Source source, std::int64_t replica, const Tensor& value) {
  if (hasStopped_ || !offered_.contains(source)) return;
  const auto* const probe = std::get_if<ProbeId>(&source);
  channels_[{source, replica}].waiting.push_back(probe != nullptr ? value.reshaped(reference_[*probe].type.shape)
                                                                  : value);
  advance(replica);
}

RunHooks Referee::watching(const RunHooks& hooks) {
  RunHooks both = hooks;
  both.load = [this, load = hooks.load](StreamId stream, std::int64_t replica) {
    Tensor value = load(stream, replica);
    checkHostValue(reference_.program()[stream].name, reference_.program()[stream].type, value);
    show(stream, replica, value);
    return value;
  };
  both.store = [this, store = hooks.store](StreamId stream, std::int64_t replica, const Tensor& value) {
    store(stream, replica, value);
    show(stream, replica, value);
  };
  both.observe = [this, observe = hooks.observe](ProbeId probe, std::int64_t replica, const Tensor& value) {
    if (observe) observe(probe, replica, value);
    show(probe, replica, value);
  };
  if (hooks.progress) {
    // The run does not move on while the referee works, but must still be open to interruption.
    const auto done = std::make_shared<double>(0);
    both.progress = [done, progress = hooks.progress](double share) { progress(*done = share); };
    walk_.progress = [done, progress = hooks.progress](double /*ours*/) { progress(*done); };
  }
  return both;
}

void Referee::advance(std::int64_t replica) {
  try {
    walk_.advance(replica);
  } catch (const Error&) {
    // A wrong value may lead the interpreter astray, to a stray index say. It has been found by then.
    if (!findings_.differ()) throw;
    hasStopped_ = true;
  }
  if (findings_.differ() && !standard_.isThorough) hasStopped_ = true;
  if (hasStopped_) channels_.clear();
}

void Referee::conclude() {
  for (std::int64_t replica = 0; !hasStopped_ && replica < reference_.program().replicas; ++replica) advance(replica);
  if (findings_.differ()) return;
  if (const std::optional<interp::Visit> at = walk_.firstUnfinished()) {
    for (const Source& source : sourcesOf(*at)) {
      if (offered_.contains(source) && channels_[{source, at->replica}].waiting.empty()) {
        throw Disagreement("only the interpreter made {}", describeNext(source, at->replica));
      }
    }
    walk_.complete();
  }
  for (const auto& [key, channel] : channels_) {
    // A dump may have values of a branch that is not taken.
    if (channel.waiting.empty() || standard_.leeway.isForeign) continue;
    throw Disagreement("only the emulator made {}", describeNext(key.first, key.second));
  }
}

std::string Referee::describeNext(Source source, std::int64_t replica) const {
  const std::int64_t occurrence = channels_.at({source, replica}).taken;
  if (const auto* probe = std::get_if<ProbeId>(&source)) {
    return toString(Site{reference_[*probe].value, reference_[*probe].op, replica, occurrence});
  }
  return fmt::format("transfer {} of stream '{}' on replica {}", occurrence,
                     reference_.program()[std::get<StreamId>(source)].name, replica);
}

void Referee::inspect(Engine& engine, const std::function<Tensor(VariableId, std::int64_t)>& variableOf) {
  const Program& program = reference_.program();
  for (std::int64_t replica = 0; !findings_.differ() && replica < program.replicas; ++replica) {
    for (VariableId id{0}; id.index < std::ssize(program.variables); ++id.index) {
      if (program[id].location.buffer) continue;  // Its entry is judged below, if the run wrote it.
      const Followed& expected =
          written_.try_emplace({id, replica, 0}, source(memory_.variables[replica][id.index], false)).first->second;
      judge(id, siteOf(program[id].name + " (after the run)", expected, "tile memory", replica),
            variableOf(id, replica), expected, program[id].type.dtype, false);
    }
  }
  for (const auto& [key, expected] : written_) {
    const auto& [where, replica, entry] = key;
    const auto* const id = std::get_if<RemoteBufferId>(&where);
    if (id == nullptr || findings_.differ()) continue;
    const std::string name = fmt::format("{}[{}] (after the run)", program[*id].name, entry);
    judge(*id, siteOf(name, expected, "remote memory", replica), engine.read(*id, replica, entry), expected,
          program[*id].type.dtype, false);
  }
}

bool Referee::isReady(const interp::Visit& at) const {
  if (findings_.differ() && !standard_.isThorough) return false;
  return std::ranges::all_of(sourcesOf(at), [&](const Source& source) {
    const auto channel = channels_.find({source, at.replica});
    return !offered_.contains(source) || (channel != channels_.end() && !channel->second.waiting.empty());
  });
}

double Referee::scaleOf(const Tensor& value) const {
  return standard_.leeway.isForeign && isFloat(value.dtype()) ? largestMagnitude(value.toDoubles()) : 0;
}

Followed Referee::source(const Tensor& value, bool isUsers) const {
  Followed followed{.own = {value}, .plain = value, .scale = scaleOf(value)};
  if (isUsers && standard_.hasWiderSources && isArithmeticFloat(value.dtype())) {
    addRounding(followed.own, value.dtype());
  }
  return followed;
}

std::vector<Followed> Referee::perform(const interp::Visit& at, std::vector<Followed> operands) {
  if (isEffect(at.op.kind)) return performEffect(at, operands);
  if (!operands.empty()) return compute(at, operands);
  const std::string& maker = at.op.context.origin.type;
  const bool isUsers = maker == "Initializer" || maker == "Constant";
  Followed constant = source(plain_.perform(at, {})[0], isUsers);
  if (standard_.leeway.isForeign && !isUsers && isArithmeticFloat(constant.plain.dtype()) &&
      at.op.attributes.tensor("value").elements() > 1) {
    constant.own = estimateOfTable(constant.plain);
  }
  return {constant};
}

std::vector<Followed> Referee::compute(const interp::Visit& at, const std::vector<Followed>& operands) const {
  std::vector<Estimate> estimates;
  std::vector<Tensor> owns, plains;
  for (const Followed& operand : operands) {
    estimates.push_back(operand.own);
    owns.push_back(operand.own.value);
    plains.push_back(operand.plain);
  }
  std::vector<Followed> results;
  if (standard_.tolerance) {
    for (const Tensor& value : valuesOf(at, owns, standard_.leeway)) results.push_back({{value}, value});
  } else {
    for (const Estimate& own : estimate(at, estimates, standard_.leeway)) results.push_back({own, own.value});
  }
  if (standard_.isThorough && plains != owns) {
    plains = valuesOf(at, plains, standard_.leeway);
    for (std::size_t i = 0; i < results.size(); ++i) results[i].plain = plains[i];
  }
  for (Followed& result : results) result.scale = std::ranges::max(operands, {}, &Followed::scale).scale;
  if (isMovement(at.op.kind) || at.op.kind == OpKind::Copy) results[0].unseen = operands[0].unseen;
  return results;
}

std::vector<Followed> Referee::performEffect(const interp::Visit& at, const std::vector<Followed>& operands) {
  const Op& op = at.op;
  if (op.kind == OpKind::Print || op.kind == OpKind::CodeLoad) return {};
  if (op.kind == OpKind::HostLoad || op.kind == OpKind::HostStore) {
    const Stream& stream = reference_.program()[op.stream()];
    Channel& channel = channels_[{op.stream(), at.replica}];
    const std::int64_t occurrence = channel.taken;
    const std::optional<Tensor> shown = channel.take();
    if (op.kind == OpKind::HostLoad) {
      const Tensor value = shown ? *shown : plain_.perform(at, {})[0];
      if (standard_.isThorough) findings_.trace({stream.name, "", at.replica, occurrence}, value);
      return {source(value, true)};
    }
    const Followed& value = operands[0];
    if (standard_.isThorough) findings_.noteOutput(stream.name, shown ? *shown : value.own.value);
    if (shown) {
      judge(op.stream(), siteOf(onTheHost(stream.name), value, "a copy to the host", at.replica, occurrence), *shown,
            value, stream.type.dtype, true);
    }
    return {};
  }

  const bool isRemote = op.kind == OpKind::RemoteLoad || op.kind == OpKind::RemoteStore;
  const std::tuple key{isRemote ? Source(op.remoteBuffer()) : Source(op.variable()), at.replica,
                       isRemote ? operands[0].own.value.toInts()[0] : 0};
  if (op.outputs.empty()) {
    written_[key] = operands.back();
    return {};
  }
  if (const auto found = written_.find(key); found != written_.end()) return {found->second};
  return {source(plain_.perform(at, isRemote ? std::vector{operands[0].own.value} : std::vector<Tensor>{})[0], false)};
}

void Referee::review(const interp::Visit& at, std::vector<Followed>& results) {
  for (std::size_t i = 0; i < at.op.outputs.size(); ++i) {
    const ProbeId probe = at.graph[at.op.outputs[i]].probe;
    if (!probe) continue;
    const auto& [name, op, type] = reference_[probe];
    Followed& result = results[i];
    Channel& channel = channels_[{probe, at.replica}];
    const Site site{name, op, at.replica, channel.taken};
    const std::optional<Tensor> shown = channel.take();
    const double ofOperands = std::exchange(result.scale, scaleOf(result.own.value));
    if (shown) {
      judge(probe, site, *shown, result, type.dtype, !name.empty());
      goOnFrom(*shown, result.own, type.dtype);
    } else {
      if (!name.empty()) findings_.noteUnobserved(name);
      goOnUnseen(result.own, type.dtype, std::max(ofOperands, result.scale));
    }
    result.unseen = shown ? ProbeId{} : probe;
    if (!standard_.isThorough) {
      result.plain = result.own.value;
    } else if (!name.empty()) {
      findings_.trace(site, shown ? *shown : result.own.value);
    }
  }
}

Site Referee::siteOf(std::string name, const Followed& value, const char* otherwise, std::int64_t replica,
                     std::int64_t occurrence) const {
  return {std::move(name), value.unseen ? reference_[value.unseen].op : otherwise, replica, occurrence};
}

void Referee::judge(Source source, Site site, const Tensor& actual, const Followed& expected, DType dtype,
                    bool isListed) {
  if (!standard_.isThorough && actual == expected.own.value) return;
  Findings::Finding finding{{std::move(site)}, isListed};
  ValueCheck& check = finding.check;
  if (standard_.tolerance) {
    check.tolerance = *standard_.tolerance;
    check.own = compare(actual, expected.own.value, check.tolerance);
    check.total = compare(actual, expected.plain, check.tolerance);
  } else {
    Estimate own = expected.own;
    const DType shownIn = isFloat(dtype) ? coarser(dtype, actual.dtype()) : dtype;
    if (shownIn != dtype) addRounding(own, shownIn);
    const BoundedComparison comparison = compareWithin(actual, own.value, own.slack, shownIn);
    check.own = check.total = comparison.difference;
    check.tolerance.absolute = comparison.bound;
    check.unbounded = comparison.unbounded;
    if (expected.plain != own.value) check.total = compareWithin(actual, expected.plain, own.slack, shownIn).difference;
  }
  if (standard_.leeway.isForeign) finding.inexact = countInexact(actual, expected.own.value);
  findings_.add(source, std::move(finding));
}

void Referee::goOnFrom(const Tensor& actual, Estimate& own, DType dtype) const {
  const Leeway& leeway = standard_.leeway;
  const DType held = leeway.skipsRoundings && isArithmeticFloat(dtype) ? DType::Float64 : dtype;
  const bool hidesDigits = leeway.isForeign && isArithmeticFloat(dtype) && coarser(held, actual.dtype()) != held;
  if (!hidesDigits) {
    own = {actual.converted(held)};
    return;
  }
  // The runtime may have gone on with more digits, and more range, than it dumped.
  const auto unrounded = [](double shown, double dumped, double ours) { return shown == dumped ? ours : shown; };
  own = {mapped(unrounded, actual.converted(DType::Float64), asDumped(own.value, actual.dtype()),
                own.value.converted(DType::Float64))
             .converted(held)};
  addRounding(own, actual.dtype());
}

void Referee::goOnUnseen(Estimate& own, DType dtype, double scale) const {
  own = {own.value, own.slack};
  if (!standard_.leeway.isForeign || !own.slack || !isFloat(dtype)) return;
  // The rules cannot see errors cancel, so over many layers their slack would come to excuse anything. Half of the
  // digits must be left, or a step of a quantiser.
  constexpr double quantiserStep = 1.0 / 8;
  const double share =
      std::max(std::sqrt(epsilonOf(reference_.coarsest())), reference_.quantises() ? quantiserStep : 0);
  const double most = share / margin * scale + underflowErrorOf(dtype);
  own.slack = mapped([most](double slack) { return std::min(slack, most); }, *own.slack);
}

}  // namespace tilestep
