#pragma once

#include <functional>
#include <string>

#include "ir/core/program.h"

namespace tilestep {

/// The host's side of one run. Each stream's transfers arrive in order on each replica; no other order is promised.
/// An exception thrown by any of these ends the run and reaches its caller.
struct RunHooks {
  /// The next item of a stream to the device, of the stream's type.
  std::function<Tensor(StreamId, std::int64_t replica)> load;
  std::function<void(StreamId, std::int64_t replica, const Tensor&)> store;
  /// Optional. Sees each value with a probe that the backend holds in memory, every time that it is computed.
  std::function<void(ProbeId, std::int64_t replica, const Tensor&)> observe;
  /// Optional. Called often, with the share of the run that is done.
  std::function<void(double)> progress;
  /// Optional. Takes what Print ops write; the default is standard error.
  std::function<void(const std::string&)> print;
};

/// Runs a Program and holds its state between runs. The interpreter and the emulator are the two engines.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual void run(const std::string& entry, const RunHooks& hooks) = 0;

  virtual Tensor read(VariableId variable, std::int64_t replica) = 0;
  virtual void write(VariableId variable, std::int64_t replica, const Tensor& value) = 0;
  virtual Tensor read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) = 0;
  virtual void write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value) = 0;
};

/// Writes the text of a Print op, whose attributes are `format`.
void printValue(const RunHooks& hooks, const Attributes& format, const Tensor& value);

/// Throws unless the host gave `what` a value of the type that it has.
void checkHostValue(const std::string& what, const TensorType& expected, const Tensor& given);

/// Part `index` of a tensor that is cut as Shards describes, and the whole of all such parts.
Tensor partOf(const Tensor& whole, const TensorType& part, std::int64_t rows, std::int64_t index);
Tensor wholeOf(const std::vector<Tensor>& parts, const TensorType& whole, std::int64_t rows);

/// How many entries of its buffer a variable fills.
inline std::int64_t entriesFilled(const TensorType& held, const RemoteBuffer& buffer) {
  return buffer.type.bytes() == 0 ? 1 : held.bytes() / buffer.type.bytes();
}

/// What `replica` holds of a variable whose value is `whole`: all of it, or a shard.
Tensor partHeld(const Variable& variable, const Tensor& whole, std::int64_t replica);
/// The same of the value that it starts with. A fill stays one element.
Tensor initialOn(const Variable& variable, std::int64_t replica);

/// The contents of a program's remote buffers. Entries take no memory until they are written.
class RemoteMemory {
 public:
  explicit RemoteMemory(std::vector<RemoteBuffer> buffers) : buffers_(std::move(buffers)) {}

  /// Gives a variable its initial value, if it is off the chip.
  void start(const Variable& variable, std::int64_t replicas);

  /// All three throw for an entry out of range.
  const RemoteBuffer& checked(RemoteBufferId buffer, std::int64_t entry) const;
  Tensor read(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry) const;
  void write(RemoteBufferId buffer, std::int64_t replica, std::int64_t entry, const Tensor& value);

 private:
  std::vector<RemoteBuffer> buffers_;
  std::map<std::tuple<RemoteBufferId, std::int64_t, std::int64_t>, Tensor> entries_;
};

}  // namespace tilestep
