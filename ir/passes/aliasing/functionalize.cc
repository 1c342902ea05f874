#include "ir/passes/aliasing/functionalize.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ir/base/error.h"
#include "ir/core/composite.h"
#include "ir/core/emit.h"
#include "ir/passes/aliasing/aliases.h"

namespace tilestep::passes {
namespace {

bool makesAlias(const Program& program, const Op& op) { return isView(program, op) || !writtenBy(program, op).empty(); }

/// `base` with the box that begins at `corner` replaced by `patch`. The two have equal sizes before `axis`.
Value splice(Value base, Value patch, const Ints& corner, std::int64_t axis = 0) {
  if (axis == base.rank()) return patch;
  const std::int64_t begin = corner[axis];
  const std::int64_t end = begin + patch.dim(axis);
  Values parts;
  if (begin > 0) parts.push_back(sliceAxis(base, axis, 0, begin));
  parts.push_back(splice(sliceAxis(base, axis, begin, end - begin), patch, corner, axis + 1));
  if (end < base.dim(axis)) parts.push_back(sliceAxis(base, axis, end, base.dim(axis) - end));
  return concat(parts, axis);
}

/// `base` with the elements that a Slice picks replaced by `patch`.
Value unslice(const Attributes& slice, Value base, Value patch) {
  if (patch.elements() == 0) return base;
  Ints corner = slice.ints("starts");
  Ints reversed;
  for (std::int64_t axis = 0; axis < base.rank(); ++axis) {
    const std::int64_t step = slice.ints("steps")[axis];
    ensure(std::abs(step) == 1, "a view skips no elements");
    if (step > 0) continue;
    reversed.push_back(axis);
    corner[axis] -= patch.dim(axis) - 1;
  }
  return splice(base, reverse(patch, reversed), corner);
}

/// What a value of the old graph names: storage of its own, or a view of other values.
struct Storage {
  Value content;
  std::optional<Op> movement;
  std::vector<ValueId> bases;
  std::vector<ValueId> contentMadeFrom;  ///< What the bases held when `content` was computed.
};

class Functionalizer {
 public:
  Functionalizer(Builder& builder, const Graph& old) : builder_(builder), old_(old), aliases_(builder.program(), old) {}

  void run() {
    for (const ValueId id : old_.parameters) storage_[id].content = builder_.parameter(old_[id].type, old_[id].name);
    for (const Op& op : old_.ops) {
      if (!makesAlias(builder_.program(), op)) {
        define(op.outputs, builder_.clone(old_, op, read(op.inputs)));
      } else if (isView(builder_.program(), op)) {
        addView(op);
      } else {
        addWriter(op);
      }
    }
    builder_.setResults(read(old_.results));
  }

 private:
  Storage& storageOf(ValueId id) { return storage_.at(aliases_.ownerOf(id)); }

  void define(const std::vector<ValueId>& ids, const Values& contents) {
    for (std::size_t i = 0; i < ids.size(); ++i) storage_[ids[i]].content = contents[i];
  }

  void addView(const Op& op) {
    const ValueId view = op.outputs[0];
    storage_[view] = {.movement = aliases_.movementOf(op), .bases = op.inputs};
    read(view).named(old_[view].name);
  }

  void addWriter(const Op& op) {
    const Values operands = read(op.inputs);
    builder_.context = op.context;
    const Values results = expand(builder_, op, operands);
    define(op.outputs, results);
    const std::vector<ValueId> written = writtenBy(builder_.program(), op);
    for (std::size_t i = 0; i < written.size(); ++i) write(written[i], results[i]);
  }

  Values read(const std::vector<ValueId>& ids) {
    Values contents;
    for (const ValueId id : ids) contents.push_back(id ? read(id) : Value());
    return contents;
  }

  /// A view is computed again only if one of its bases has changed.
  Value read(ValueId id) {
    Storage& storage = storageOf(id);
    if (!storage.movement) return storage.content;
    const Values bases = read(storage.bases);
    if (idsOf(bases) != storage.contentMadeFrom) {
      const OpContext readerContext = std::exchange(builder_.context, storage.movement->context);
      storage.content = builder_.primitive(storage.movement->kind, bases, storage.movement->attributes)[0];
      storage.contentMadeFrom = idsOf(bases);
      builder_.context = readerContext;
    }
    return storage.content;
  }

  /// Turns a chain of reshapes and transposes round, so that `id` holds the content and its bases are views of it.
  /// A write to the end of a long chain then costs nothing until another of its views is read.
  void takeOver(ValueId id) {
    std::vector<ValueId> chain{aliases_.ownerOf(id)};
    std::vector<Op> movements;
    while (const std::optional<Op>& movement = storage_.at(chain.back()).movement) {
      if (movement->kind != OpKind::Reshape && movement->kind != OpKind::Transpose) return;
      movements.push_back(*movement);
      chain.push_back(aliases_.ownerOf(storage_.at(chain.back()).bases[0]));
    }
    storage_.at(chain[0]) = {};
    for (std::size_t i = 0; i < movements.size(); ++i) {
      movements[i].attributes = inverseAttributes(movements[i], chain[i + 1]);
      storage_.at(chain[i + 1]) = {.movement = std::move(movements[i]), .bases = {chain[i]}};
    }
  }

  /// Of the reshape or transpose that leads back to `base`.
  Attributes inverseAttributes(const Op& movement, ValueId base) const {
    if (movement.kind == OpKind::Reshape) return {{"shape", old_[base].type.shape}};
    return {{"permutation", inverseOf(movement.attributes.ints("permutation"))}};
  }

  void write(ValueId id, Value content) {
    takeOver(id);
    writeThrough(id, content);
  }

  /// A write to a view is the inverse movement, written to its bases.
  void writeThrough(ValueId id, Value content) {
    Storage& storage = storageOf(id);
    if (!storage.movement) {
      storage.content = content;
      return;
    }
    const Attributes& attributes = storage.movement->attributes;
    const ValueId base = storage.bases[0];
    switch (storage.movement->kind) {
      case OpKind::Reshape:
      case OpKind::Transpose:
        return writeThrough(
            base, builder_.primitive(storage.movement->kind, {content}, inverseAttributes(*storage.movement, base))[0]);
      case OpKind::Slice:
        return write(base, unslice(attributes, read(base), content));
      case OpKind::Concat:
        return writeParts(storage.bases, content, attributes.integer("axis"));
      default:
        ensure(false, "a view can be inverted");
    }
  }

  void writeParts(const std::vector<ValueId>& parts, Value content, std::int64_t axis) {
    std::int64_t start = 0;
    for (const ValueId part : parts) {
      const std::int64_t size = old_[part].type.shape[axis];
      write(part, sliceAxis(content, axis, start, size));
      start += size;
    }
  }

  Builder& builder_;
  const Graph& old_;
  const Aliases aliases_;
  std::map<ValueId, Storage> storage_;  ///< By owner.
};

}  // namespace

void functionalize(Program& program) {
  for (GraphId id{0}; id.index < std::ssize(program.graphs); ++id.index) {
    if (std::ranges::none_of(program[id].ops, [&](const Op& op) { return makesAlias(program, op); })) continue;
    const Graph old = std::exchange(program[id], Graph{.name = program[id].name});
    Builder builder(program, id);
    Functionalizer(builder, old).run();
  }
}

}  // namespace tilestep::passes
