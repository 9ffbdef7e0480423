#include "WireFormat.h"

#include "onnx-to-hip/Dialect/Limits.h"

#include "mlir/IR/Diagnostics.h"

#include <google/protobuf/wire_format_lite.h>

using namespace mlir;
namespace protobuf = google::protobuf;
using protobuf::internal::WireFormatLite;

namespace onnx_to_hip {
namespace {

/// What parsing would cost. It stops past a limit, and leaves a malformed file to the parser.
struct Cost {
  int64_t fields = 0, depth = 0;

  // NOLINTNEXTLINE(misc-no-recursion): the depth is checked first.
  void add(protobuf::io::CodedInputStream &in, const protobuf::Descriptor &message, int64_t level) {
    depth = std::max(depth, level);
    for (uint32_t tag = 0;
         fields <= kMaxOnnxFields && depth <= kMaxNesting && (tag = in.ReadTag());) {
      const auto *field = message.FindFieldByNumber(WireFormatLite::GetTagFieldNumber(tag));
      bool isDelimited =
          WireFormatLite::GetTagWireType(tag) == WireFormatLite::WIRETYPE_LENGTH_DELIMITED;
      // A weight's numbers may come one to a field, and cost little more than they take here.
      fields += isDelimited || !field || !field->is_packable();
      if (isDelimited && field && field->message_type()) {
        auto outer = in.ReadLengthAndPushLimit();
        add(in, *field->message_type(), level + 1);
        in.PopLimit(outer);
      } else if (!WireFormatLite::SkipField(&in, tag)) {
        return;
      }
    }
  }
};

} // namespace

LogicalResult parseModel(StringRef bytes, proto::ModelProto &model, Location loc) {
  if (bytes.starts_with("version https://git-lfs"))
    return emitError(loc, "the file is a Git LFS pointer; expected the model that it stands for");
  if (failed(checkAtMost(loc, "the file's size in bytes", bytes.size(), kMaxOnnxBytes)))
    return failure();
  protobuf::io::CodedInputStream in(bytes.bytes_begin(), static_cast<int>(bytes.size()));
  Cost cost;
  cost.add(in, *proto::ModelProto::descriptor(), 0);
  if (failed(checkAtMost(loc, "the depth of nested graphs and types", cost.depth, kMaxNesting)))
    return failure();
  if (cost.fields > kMaxOnnxFields)
    return emitError(loc, "the file has over " + Twine(kMaxOnnxFields) +
                              " nodes, names and other fields; expected at most that many");
  if (!model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return emitError(loc, "the file is not an ONNX model, or is cut short");
  if (!model.has_graph()) return emitError(loc, "the file holds no ONNX graph");
  return success();
}

} // namespace onnx_to_hip
