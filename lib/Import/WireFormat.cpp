#include "WireFormat.h"

#include "onnx-to-hip/Dialect/Limits.h"

#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/LEB128.h"

using namespace mlir;
using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;

namespace onnx_to_hip {
namespace {

constexpr StringLiteral kMalformed = "the file is not an ONNX model, or is cut short";

enum WireType : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

std::optional<uint64_t> takeVarint(StringRef &bytes) {
  // Protobuf allows no more, and LLVM would shift the next one past 64 bits.
  constexpr size_t kMostBytes = 10;
  StringRef front = bytes.take_front(kMostBytes);
  unsigned length = 0;
  const char *error = nullptr;
  uint64_t number = llvm::decodeULEB128(front.bytes_begin(), &length, front.bytes_end(), &error);
  if (error) return std::nullopt;
  bytes = bytes.drop_front(length);
  return number;
}

/// How many bytes of the field are left after this. ONNX has no groups.
std::optional<uint64_t> takeLength(StringRef &bytes, uint64_t wireType) {
  if (wireType == Fixed64) return sizeof(uint64_t);
  if (wireType == Fixed32) return sizeof(uint32_t);
  if (wireType == Delimited) return takeVarint(bytes);
  if (wireType == Varint && takeVarint(bytes)) return 0;
  return std::nullopt;
}

/// Walks the fields without storing them. Unlike protobuf's parser, it can say what is wrong.
class Scanner {
public:
  Scanner(StringRef file, Location loc) : file(file), loc(loc) {}

  // NOLINTNEXTLINE(misc-no-recursion): the depth is checked first.
  LogicalResult scan(StringRef bytes, const Descriptor &message, int64_t depth) {
    if (failed(checkAtMost(loc, "the depth of nested graphs and types", depth, kMaxNesting)))
      return failure();
    while (!bytes.empty()) {
      int64_t offset = bytes.data() - file.data();
      uint64_t tag = takeVarint(bytes).value_or(0), wireType = tag & 7, number = tag >> 3;
      std::optional<uint64_t> length = takeLength(bytes, wireType);
      if (number == 0 || tag > UINT32_MAX || !length)
        return emitError(loc, kMalformed + ": expected a field of " + message.name() + " at byte " +
                                  Twine(offset));
      const FieldDescriptor *field = message.FindFieldByNumber(static_cast<int>(number));
      if (*length > bytes.size())
        return emitError(loc, kMalformed + ": " + (field ? field->full_name() : "a field") +
                                  " at byte " + Twine(offset) + " has " + Twine(bytes.size()) +
                                  " bytes; expected " + Twine(*length));

      // A weight's numbers may come one to a field, and cost little more than they take here.
      bool isElement = field && field->is_packable() && wireType != Delimited;
      if (!isElement && ++fields > kMaxOnnxFields)
        return emitError(loc, "the file has over " + Twine(kMaxOnnxFields) +
                                  " nodes, names and other fields; expected at most that many");
      if (wireType == Delimited && field && field->message_type() &&
          failed(scan(bytes.take_front(*length), *field->message_type(), depth + 1)))
        return failure();
      bytes = bytes.drop_front(*length);
    }
    return success();
  }

private:
  StringRef file;
  Location loc;
  int64_t fields = 0;
};

} // namespace

LogicalResult parseModel(StringRef bytes, proto::ModelProto &model, Location loc) {
  if (bytes.starts_with("version https://git-lfs"))
    return emitError(loc, "the file is a Git LFS pointer; expected the model that it stands for");
  if (failed(checkAtMost(loc, "the file's size in bytes", bytes.size(), kMaxOnnxBytes)) ||
      failed(Scanner(bytes, loc).scan(bytes, *proto::ModelProto::descriptor(), 0)))
    return failure();
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return emitError(loc, kMalformed);
  if (!model.has_graph()) return emitError(loc, "the file holds no ONNX graph");
  return success();
}

} // namespace onnx_to_hip
