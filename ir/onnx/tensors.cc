#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "ir/base/error.h"
#include "ir/onnx/external_data.h"
#include "ir/onnx/protos.h"
#include "ir/ops/idioms.h"
#include "ir/ops/onnx/standard.h"

namespace tilestep::onnx {
namespace {

namespace fs = std::filesystem;

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

using ops::bitsOf;

/// An array for a tensor's stored form, once the file is known to hold that much.
Tensor storageFor(const TensorType& type, std::int64_t available) {
  const std::int64_t needed = ceilDiv(type.elements() * bitsOf(type.dtype), 8);
  if (available != needed) throw Error("{} takes {} bytes, but the data has {}", type, needed, available);
  return Tensor::uninitialized({DType::UInt8, {needed}});
}

/// A typed field holds each element, or each byte of packed ones, in the low bytes of a number.
template <class Field>
Tensor readField(const Field& field, const TensorType& type) {
  const std::int64_t width = bytesOf(type.dtype);
  Tensor stored = storageFor(type, field.size() * width);
  for (int i = 0; i < field.size(); ++i) std::memcpy(stored.data() + i * width, &field[i], width);
  return stored;
}

Tensor readEmbedded(const TensorProto& tensor, const TensorType& type) {
  if (tensor.has_raw_data()) {
    Tensor stored = storageFor(type, std::ssize(tensor.raw_data()));
    tensor.raw_data().copy(reinterpret_cast<char*>(stored.data()), std::string::npos);
    return stored;
  }
  switch (type.dtype) {
    case DType::Float32:
      return readField(tensor.float_data(), type);
    case DType::Float64:
      return readField(tensor.double_data(), type);
    case DType::Int64:
      return readField(tensor.int64_data(), type);
    case DType::UInt32:
    case DType::UInt64:
      return readField(tensor.uint64_data(), type);
    default:
      return readField(tensor.int32_data(), type);
  }
}

Tensor readExternal(const TensorProto& tensor, const TensorType& type, const Model& model) {
  std::map<std::string, std::string> entries;
  for (const auto& entry : tensor.external_data()) entries[entry.key()] = entry.value();
  const auto number = [&](const std::string& key, std::int64_t value) {
    const std::string& text = entries[key];
    const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (!text.empty() && (failure != std::errc{} || end != text.data() + text.size() || value < 0)) {
      throw Error("the {} of its external data is '{}', not a number of bytes", key, text);
    }
    return value;
  };
  const fs::path file = externalFile(entries["location"], model);
  std::error_code failure;
  const auto size = static_cast<std::int64_t>(fs::file_size(file, failure));
  if (failure) throw Error("cannot read its data from {}: {}", file.string(), failure.message());
  const std::int64_t offset = number("offset", 0);
  const std::int64_t length = number("length", ceilDiv(type.elements() * bitsOf(type.dtype), 8));
  if (length > size - offset) {
    throw Error("{} is cut short: it has {} bytes, but {} are needed from offset {}", file.string(), size, length,
                offset);
  }
  Tensor stored = storageFor(type, length);
  if (!std::ifstream(file, std::ios::binary).seekg(offset).read(reinterpret_cast<char*>(stored.data()), length)) {
    throw Error("cannot read its data from {}", file.string());
  }
  return stored;
}

TensorType typeOf(const TensorProto& tensor) {
  TensorType type{ops::dtypeOfOnnx(tensor.data_type()), {tensor.dims().begin(), tensor.dims().end()}};
  checkShape(type.shape);
  return type;
}

/// Gives each element of a packed type a byte of its own. The first is in the lowest bits.
Tensor unpacked(const Tensor& stored, const TensorType& type) {
  const std::int64_t bits = bitsOf(type.dtype);
  if (type.dtype == DType::Bool) return stored.reshaped(type.shape).converted(DType::Bool);
  if (bits >= 8) return stored.viewedAs(type);
  const std::span<const std::uint8_t> packed = stored.as<std::uint8_t>();
  Tensor codes = Tensor::uninitialized({DType::UInt8, type.shape});
  std::int64_t bit = 0;
  for (std::uint8_t& code : codes.as<std::uint8_t>()) {
    code = (packed[bit / 8] >> (bit % 8)) & ((1 << bits) - 1);
    bit += bits;
  }
  return codes.viewedAs(type);
}

Tensor read(const TensorProto& tensor, const Model& model) {
  try {
    const TensorType type = typeOf(tensor);
    const bool external = tensor.data_location() == TensorProto::EXTERNAL;
    return unpacked(external ? readExternal(tensor, type, model) : readEmbedded(tensor, type), type);
  } catch (const Error& error) {
    throw Error("the tensor '{}': {}", tensor.name(), error.what());
  }
}

/// Small tensors are mostly shapes, axes and factors, which compiling looks at.
constexpr std::int64_t mostBytesReadAtOnce = 1024;

Tensor readLater(const std::shared_ptr<const TensorProto>& tensor, const Model& model) {
  const Tensor later = Tensor::deferred(typeOf(*tensor), [tensor, model] {
    try {
      return read(*tensor, model);
    } catch (const Error& error) {
      throw Error("{}; it decides a shape, a branch or code, so even a timing-only run needs it", error.what());
    }
  });
  return later.type().bytes() <= mostBytesReadAtOnce && later.isAvailable() ? later.itemAt(later.type(), 0) : later;
}

}  // namespace

void embed(TensorProto& tensor, const Model& model) {
  const Tensor stored = readExternal(tensor, typeOf(tensor), model);
  tensor.set_raw_data(stored.data(), stored.bytes().size());
  tensor.clear_external_data();
  tensor.clear_data_location();
}

Tensor tensorOf(const TensorProto& tensor, const Model& model) {
  const bool defers = model.defersWeights() && tensor.data_location() == TensorProto::EXTERNAL;
  return defers ? readLater(std::make_shared<TensorProto>(tensor), model) : read(tensor, model);
}

Tensor initializerOf(const TensorProto& tensor, const Model& model) {
  const bool defers =
      model.defersWeights() && std::ssize(tensor.raw_data()) > mostBytesReadAtOnce &&
      std::ssize(tensor.raw_data()) == ceilDiv(typeOf(tensor).elements() * bitsOf(typeOf(tensor).dtype), 8);
  // The model that reads it keeps it alive.
  return defers ? readLater({std::shared_ptr<void>(), &tensor}, model) : tensorOf(tensor, model);
}

Tensor tensorOf(const SparseTensorProto& tensor, const Model& model) {
  const Tensor values = tensorOf(tensor.values(), model);
  const Tensor indices = tensorOf(tensor.indices(), model);
  const Shape shape(tensor.dims().begin(), tensor.dims().end());
  ops::checkTableSize(shape);
  // Each value has either one offset or an index on every axis.
  const Shape extents = indices.rank() == 1 ? Shape{product(shape)} : shape;
  const auto malformed = [&] {
    return Error("the indices of the sparse tensor '{}' do not suit its shape {}", tensor.values().name(),
                 toString(shape));
  };
  if (indices.elements() != values.elements() * std::ssize(extents)) throw malformed();
  const Ints numbers = indices.toInts();
  const std::int64_t width = bytesOf(values.dtype());
  Tensor dense = Tensor::zeros({values.dtype(), shape});
  auto index = numbers.begin();
  for (std::int64_t i = 0; i < values.elements(); ++i) {
    std::int64_t offset = 0;
    for (const std::int64_t extent : extents) {
      if (*index < 0 || *index >= extent) throw malformed();
      offset = offset * extent + *index++;
    }
    std::memcpy(dense.data() + offset * width, values.data() + i * width, width);
  }
  return dense;
}

}  // namespace tilestep::onnx
