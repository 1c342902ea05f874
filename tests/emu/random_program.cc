#include "tests/emu/random_program.h"

#include <algorithm>

#include "tests/emu/harness.h"

namespace tilestep::test {
namespace {

constexpr std::int64_t mostElements = 6000;

class Generator {
 public:
  Generator(unsigned seed, const RandomProgramOptions& options) : random_(seed), options_(options) {}

  Values body(Builder& builder, Values pool, std::int64_t ops, int depth) {
    for (std::int64_t i = 0; i < ops; ++i) {
      // Recent values are likelier, so that chains form.
      const Value x = pool[pool.size() - 1 - below(2) * below(std::ssize(pool))];
      const bool isStateful = options_.withState && below(3) == 0;
      const bool nests = options_.mostlyNested && depth < 3 && below(2) == 0;
      const Value result = nests           ? nested(builder, x, pool, depth)
                           : isStateful    ? stateful(builder, x, pool, depth)
                           : below(2) == 0 ? move(x, pool)
                                           : compute(x, pool);
      if (result.elements() <= mostElements && result.rank() <= 5) pool.push_back(result);
    }
    return pool;
  }

  Shape shape() {
    Shape sizes(1 + below(4));
    for (std::int64_t& size : sizes) size = 1 + below(sizes.size() > 2 ? 9 : 50);
    return sizes;
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

  Ints shuffled(Ints values) {
    for (std::int64_t i = std::ssize(values); i > 1; --i) std::swap(values[i - 1], values[below(i)]);
    return values;
  }

  Ints perAxis(std::int64_t rank, std::int64_t least, std::int64_t limit) {
    Ints values(rank);
    for (std::int64_t& value : values) value = least + below(limit - least);
    return values;
  }

  /// A constant, or some earlier value forced into shape.
  Value like(const Shape& shape, const Values& pool) {
    const Value other = pool[below(std::ssize(pool))];
    if (below(3) == 0) return other.builder().constant(randomTensor({options_.dtype, shape}, random_));
    if (other.shape() == shape) return other;
    const Value flat = reshape(other, {1, -1});
    const Value repeated = broadcastTo(flat, {ceilDiv(product(shape), flat.elements()), flat.elements()});
    return reshape(sliceAxis(reshape(repeated, {-1}), 0, 0, product(shape)), shape);
  }

  Shape refactored(std::int64_t elements) {
    Shape sizes(1 + below(4), 1);
    for (std::int64_t factor = 2; elements > 1; ++factor) {
      for (; elements % factor == 0; elements /= factor) sizes[below(std::ssize(sizes))] *= factor;
    }
    return sizes;
  }

  Value move(Value x, const Values& pool) {
    const std::int64_t axis = below(x.rank()), size = x.dim(axis);
    Shape other = x.shape();
    other[axis] = 1 + below(7);
    switch (below(6)) {
      case 0:
        return reshape(x, refactored(x.elements()));
      case 1:
        return transpose(x, shuffled(range(x.rank())));
      case 2: {
        const std::int64_t start = below(size), step = (1 + below(3)) * (below(3) == 0 ? -1 : 1);
        return sliceAxis(x, axis, start, 1 + (step > 0 ? size - 1 - start : start) / std::abs(step), step);
      }
      case 3:
        return pad(x, perAxis(x.rank(), 0, 3), perAxis(x.rank(), 0, 2), 3, perAxis(x.rank(), 0, 1 + below(3)));
      case 4:
        return concat({x, like(other, pool), x}, axis);
      default:
        return broadcastTo(sliceAxis(x, axis, below(size), 1), other);
    }
  }

  /// Floats are kept near 1, so that one tolerance fits every program.
  Value bounded(Value x, std::int64_t terms) const {
    return isFloat(options_.dtype) ? x / static_cast<double>(terms) : x;
  }

  Value convolve(Value x, const Values& pool) {
    const std::int64_t axes = x.rank() - 2, groups = below(3) == 0 ? x.dim(1) : 1;
    const Ints dilations = perAxis(axes, 1, 3);
    Shape weights{groups * (1 + below(5)), x.dim(1) / groups};
    for (const std::int64_t axis : range(axes)) {
      weights.push_back(1 + below((x.dim(2 + axis) - 1) / dilations[axis] + 1));
    }
    return bounded(conv(x, like(weights, pool), perAxis(axes, 1, 4), dilations, groups), product(weights) / weights[0]);
  }

  Value compute(Value x, const Values& pool) {
    const std::int64_t axis = below(x.rank());
    const OpKind combiner = below(2) == 0 ? OpKind::Add : OpKind::Max;
    const auto indices = [&] { return x.builder().constant(ints({5}, perAxis(5, -1, x.dim(axis) + 1))); };
    Shape other = x.shape();
    switch (below(10)) {
      case 0:
        other[axis] = 1;
        return maximum(x, like(other, pool)) - x * like(x.shape(), pool);
      case 1:
        return select(x.builder().constant(randomTensor({DType::Bool, {x.dim(-1)}}, random_)), -x, abs(x) + 1);
      case 2:
        return bounded(matmul(x, like({x.dim(-1), 1 + below(40)}, pool)), x.dim(-1));
      case 3:
        return x.rank() >= 2 ? convolve(x, pool) : x + x;
      case 4:
        return bounded(reduce(combiner, x, below(3) == 0 ? range(x.rank()) : Ints{axis}), x.dim(axis));
      case 5:
        for (std::int64_t& size : other) size = 1 + below(std::min<std::int64_t>(size, 3));
        return bounded(windowReduce(combiner, x, other, perAxis(x.rank(), 1, 3), Ints(x.rank(), 1)), product(other));
      case 6:
        return bounded(scan(combiner, x, axis), x.dim(axis));
      case 7:
        return sort(x, axis, below(2) == 0).values;
      case 8:
        return take(x, indices(), axis);
      default:
        other[axis] = 5;
        return put(x, indices(), like(other, pool), axis, below(2) == 0 ? std::optional(combiner) : std::nullopt);
    }
  }

  /// A graph from (a, b) to one or two values of the same type, which sometimes only trades them.
  GraphId subgraph(Builder& builder, const TensorType& type, int depth, std::int64_t resultCount = 2) {
    return builder.subgraph("inner", {type, type}, [&](Builder& inner, const Values& parameters) {
      const Values pool = body(inner, parameters, below(4), depth + 1);
      Values results{below(2) == 0 ? parameters[1] : like(type.shape, pool),
                     below(2) == 0 ? parameters[0] + 1 : parameters[below(2)]};
      results.resize(resultCount);
      if (below(3) == 0) scribble(inner);
      return results;
    });
  }

  /// Calls a shared graph that only fills its own frame, which must overlap nothing that is live.
  void scribble(Builder& builder) {
    GraphId& callee = scribblers_[builder.context.place()];
    if (!callee) {
      callee = builder.subgraph("scribble", {}, [&](Builder& inner, const Values&) {
        inner.load(inner.program().add(Stream{"noise", {options_.dtype, {2000}}}));
        return Values{};
      });
    }
    builder.call(callee, {});
  }

  /// Returns the variable's value from before or after an update.
  Value update(Builder& builder, Value x, const Values& pool, int depth) {
    std::vector<VariableId>& known = variables_[builder.context.place()];
    if (known.empty() || below(3) == 0) {
      known.push_back(builder.program().add(Variable{"v", x.type(), randomTensor(x.type(), random_)}));
    }
    const VariableId variable = known[below(std::ssize(known))];
    const Value before = builder.read(variable);
    Value after = below(3) == 0 ? reverse(before, {0}) : bounded(before + like(before.shape(), pool), 2);
    if (depth < 2 && below(2) == 0) {
      after = builder.loop(subgraph(builder, before.type(), depth), 1 + below(3),
                           {before, like(before.shape(), pool)})[below(2)];
    }
    builder.write(variable, after);
    return Values{before, after, builder.read(variable)}[below(3)];
  }

  Value alternating(Builder& builder) const {
    const VariableId counter =
        builder.program().add(Variable{"counter", {DType::Int32, {}}, Tensor::scalar(DType::Int32, 0)});
    const Value next = (builder.read(counter) + 1) % 2;
    builder.write(counter, next);
    return next;
  }

  Value throughHost(Builder& builder, Value x) {
    Program& program = builder.program();
    const Place home = builder.context.place(), io{home.ipu, options_.withIoTiles ? TileSet::Io : TileSet::Compute};
    const RemoteBufferId buffer = program.add(RemoteBuffer{"remote", x.type(), 2});
    const Value entry = copyTo(alternating(builder), io), leaving = copyTo(x, io);
    builder.context.tileSet = io.tileSet;
    builder.store(buffer, entry, leaving);
    builder.store(program.add(Stream{"tap", x.type(), Direction::ToHost}), leaving);
    builder.graph().ops.back().attributes.set("merged", 1);
    const Value old = builder.load(buffer, builder.scalar(DType::Int32, 1)),
                fresh = builder.load(program.add(Stream{"more", x.type()}));
    builder.context.tileSet = home.tileSet;
    const Value meanwhile = x * x;
    return copyTo(old, home) + copyTo(fresh, home) - meanwhile;
  }

  Value stateful(Builder& builder, Value x, const Values& pool, int depth) {
    const ReplicaGroups everyone{options_.replicas, 1},
        groups = options_.replicas == 4 && below(2) == 0 ? ReplicaGroups{2, 1 + below(2)} : everyone;
    switch (below(depth < 2 ? 9 : 6)) {
      case 0:
      case 1:
        return update(builder, x, pool, depth);
      case 2:
        builder.context.ipu = below(options_.ipus);
        return copyTo(x, builder.context.place());
      case 3:
        return bounded(allReduce(OpKind::Add, x, groups), groups.size);
      case 4:
        x = like({groups.size, 1 + below(90)}, pool);
        return x.dim(1) % 3 == 0 ? allToAll(x, groups) : allGather(reduceScatter(OpKind::Max, x, groups), groups);
      case 5:
        return throughHost(builder, x);
      default:
        return nested(builder, x, pool, depth);
    }
  }

  Value nested(Builder& builder, Value x, const Values& pool, int depth) {
    switch (below(3)) {
      case 0: {
        // With one result, the second operand is the same on every trip.
        const GraphId trip = subgraph(builder, x.type(), depth, 1 + below(2));
        const Values results =
            builder.loop(trip, below(4) * (depth == 0 ? options_.tripFactor : 1), {x, like(x.shape(), pool)});
        return results.size() == 1 ? results[0] : results[0] - results[1];
      }
      case 1: {
        const GraphId callee = subgraph(builder, x.type(), depth);
        const Values first = builder.call(callee, {x, like(x.shape(), pool)});
        return builder.call(callee, {first[1], x})[0] + first[0];
      }
      default: {
        const GraphId ifTrue = subgraph(builder, x.type(), depth), ifFalse = subgraph(builder, x.type(), depth);
        return builder.branch(equal(alternating(builder), 1), ifTrue, ifFalse, {x, like(x.shape(), pool)})[below(2)];
      }
    }
  }

  std::mt19937 random_;
  RandomProgramOptions options_;
  std::map<Place, std::vector<VariableId>> variables_;
  std::map<Place, GraphId> scribblers_;
};

}  // namespace

Program randomProgram(unsigned seed, const RandomProgramOptions& options) {
  Generator generator(seed, options);
  const std::vector<TensorType> inputs{{options.dtype, generator.shape()}, {options.dtype, generator.shape()}};
  Program program = streamed(
      inputs,
      [&](Builder& builder, const Values& loaded) {
        const Values pool = generator.body(builder, loaded, options.ops, 0);
        return Values{pool[pool.size() / 3], pool[2 * pool.size() / 3], pool.back()};
      },
      options.replicas);
  if (options.batches > 1) {
    Builder builder(program, program.addGraph("batches"));
    builder.loop(std::exchange(program.entries["main"], builder.graphId()), options.batches, {});
  }
  return program;
}

emu::Target smallChip() {
  emu::Target target = mk2With(14);
  target.exchange.tilesPerRow = 8;
  target.exchange.cyclesPerColumn = 3_cycles;
  return target;
}

emu::Target randomMachine(unsigned seed) {
  emu::Target target = smallChip();
  std::mt19937 random(seed);
  const auto choose = [&](const std::string& key, const std::vector<std::string>& values) {
    emu::setKey(target, key, values[random() % values.size()]);
  };
  choose("ipu_link.topology", {"ladder", "torus", "switch"});
  choose("collective.algorithm", {"auto", "ring", "opposed-rings", "meet-in-middle", "halving-doubling", "broadcast"});
  choose("exchange.schedule", {"greedy", "lock-step", "in-order"});
  choose("exchange.multicast", {"true", "true", "false"});
  choose("exchange.pairing", {"true", "true", "false"});
  choose("gateway_link.ipus_per_rack", {"2", "4", "64"});
  choose("ipu_link.packet_bytes", {"20", "256"});
  choose("ipu_link.bytes_per_second", {"3.1e9", "26.5e9"});
  choose("tile.workers", {"4", "6"});
  // Long waits would only make the test slow.
  target.remoteMemory.latencyCycles = target.hostLink.latencyCycles = 90_cycles;
  return target;
}

}  // namespace tilestep::test
