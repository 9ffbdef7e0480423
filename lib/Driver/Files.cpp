#include "Files.h"

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
namespace fs = std::filesystem;

namespace onnx_to_hip {
namespace {

template <typename Visit>
void forEachExternalConstant(ModuleOp module, Visit visit) {
  module.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<onnx::ConstantOp, hip::ConstantOp>([&](auto constant) {
      if (constant.getFileAttr()) visit(constant, fs::path(constant.getFileAttr().str()));
    });
  });
}

/// Follows the links on the way to a file, but not the file's own: it is the link that stays
/// beside the model. Empty if the folder does not exist.
fs::path realFolder(const fs::path &file) {
  std::error_code error;
  return fs::canonical(fs::absolute(file, error).parent_path(), error);
}

constexpr const char *kStandardOutput = "-", *kDiscard = "/dev/null";

std::error_code writeAll(llvm::raw_fd_ostream &stream, function_ref<void(raw_ostream &)> write) {
  write(stream);
  stream.flush();
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

llvm::Error replaceFile(const std::string &path, function_ref<void(raw_ostream &)> write) {
  auto temporary = llvm::sys::fs::TempFile::create(path + ".%%%%%%.tmp");
  if (!temporary) return temporary.takeError();
  llvm::raw_fd_ostream stream(temporary->FD, /*shouldClose=*/false);
  if (std::error_code error = writeAll(stream, write))
    return llvm::joinErrors(llvm::errorCodeToError(error), temporary->discard());
  return temporary->keep(path);
}

} // namespace

LogicalResult checkDataFiles(ModuleOp module, const fs::path &model,
                             std::set<fs::path> &dataFiles) {
  fs::path folder = realFolder(model);
  std::set<fs::path> faulty;
  forEachExternalConstant(module, [&](auto constant, const fs::path &stated) {
    fs::path file = folder / stated;
    dataFiles.insert(file);
    auto report = [&](const Twine &fault) {
      if (faulty.insert(file).second)
        emitError(constant.getLoc(), "data file '" + file.string() + "'" + fault);
    };
    std::error_code error;
    auto size = static_cast<int64_t>(fs::file_size(file, error));
    if (error) return report(": " + error.message());
    int64_t end = constant.getOffset() + staticBytes(constant.getType()).value_or(0);
    if (size < end)
      return report(" has " + Twine(size) + " bytes; expected at least " + Twine(end));
    constant.setFile(StringRef((realFolder(file) / file.filename()).string()));
    constant.setFileBytes(size);
  });
  return success(faulty.empty());
}

void makeDataFilesRelative(ModuleOp module, const fs::path &output) {
  fs::path folder = realFolder(output);
  forEachExternalConstant(module, [&](auto constant, const fs::path &file) {
    constant.setFile(StringRef(file.lexically_relative(folder).string()));
  });
}

LogicalResult checkOutput(const fs::path &output, const std::set<fs::path> &sources, Location loc) {
  if (output == kStandardOutput || output == kDiscard) return success();
  auto refuse = [&](const Twine &reason) {
    return emitError(loc, "cannot write '" + output.string() + "': " + reason);
  };
  std::error_code error;
  if (realFolder(output).empty()) return refuse("its folder does not exist");
  if (fs::exists(output, error) && !fs::is_regular_file(output, error))
    return refuse("it is not a regular file");
  for (const fs::path &source : sources)
    if (fs::equivalent(output, source, error)) return refuse("it is one of the model's own files");
  return success();
}

LogicalResult writeOutput(const fs::path &output, function_ref<void(raw_ostream &)> write,
                          Location loc) {
  if (output == kDiscard) return success();
  llvm::Error error = output == kStandardOutput
                          ? llvm::errorCodeToError(writeAll(llvm::outs(), write))
                          : replaceFile(output, write);
  if (!error) return success();
  return emitError(loc, "cannot write '" + output.string() + "': " + toString(std::move(error)));
}

} // namespace onnx_to_hip
