#include "onnx-to-hip/Driver/DataFiles.h"

#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Limits.h"
#include "onnx-to-hip/Dialect/Onnx/OnnxOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"
#include "onnx-to-hip/Driver/Output.h"
#include "onnx-to-hip/Import/Import.h"
#include "tables/digest.h"

#include "mlir/Parser/Parser.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

#include <fcntl.h>
#include <map>
#include <unistd.h>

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

std::optional<uint64_t> digestOf(const std::string &path, int64_t offset, int64_t bytes) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return std::nullopt;
  llvm::scope_exit closeFile([&] { close(file); });
  std::vector<uint8_t> run(size_t{4} * RT_DIGEST_BLOCK);
  uint64_t digest = 0;
  for (int64_t done = 0, count = 0; done < bytes; done += count) {
    count = std::min(bytes - done, static_cast<int64_t>(run.size()));
    // Reading a sparse file's holes would fill the page cache with zeros.
    const off_t data = lseek(file, offset + done, SEEK_DATA);
    if (data < 0 ? errno == ENXIO : data >= offset + done + count)
      llvm::fill(run, 0);
    else if (pread(file, run.data(), count, offset + done) != count)
      return std::nullopt;
    digest += rt_digest_part(run.data(), done, count);
  }
  return digest;
}

} // namespace

LogicalResult recordDigests(ModuleOp module) {
  std::map<std::tuple<std::string, int64_t, int64_t>, std::optional<uint64_t>> digests;
  WalkResult outcome = module.walk([&](hip::ConstantOp op) -> WalkResult {
    if (!op.getFileAttr()) return success();
    auto range =
        std::tuple(op.getFileAttr().str(), op.getOffset(), staticBytes(op.getType()).value_or(0));
    std::optional<uint64_t> &digest = digests[range];
    if (!digest) digest = std::apply(digestOf, range);
    if (!digest)
      return emitError(op.getLoc(), "data file '" + op.getFileAttr().strref() + "' cannot be read");
    op.setDigest(static_cast<int64_t>(*digest));
    return success();
  });
  return failure(outcome.wasInterrupted());
}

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
    llvm::Expected<int64_t> found = regularFileSize(file);
    if (!found) return report(": " + toString(found.takeError()));
    int64_t size = *found;
    int64_t end = constant.getOffset() + staticBytes(constant.getType()).value_or(0);
    if (size < end)
      return report(" has " + Twine(size) + " bytes; expected at least " + Twine(end));
    constant.setFile(StringRef((realFolder(file) / file.filename()).string()));
    constant.setFileBytes(size);
  });
  return success(faulty.empty());
}

llvm::Expected<std::set<fs::path>> dataFilesOfMlir(StringRef text, StringRef splitMarker,
                                                   const fs::path &model) {
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  std::string error;
  ScopedDiagnosticHandler keep(&context, [&](Diagnostic &found) { error = found.str(); });
  SmallVector<StringRef> parts{text};
  if (!splitMarker.empty()) parts = llvm::to_vector(llvm::split(text, splitMarker));

  fs::path folder = realFolder(model);
  std::set<fs::path> files;
  for (StringRef part : parts) {
    // The parser needs a NUL at the end.
    OwningOpRef<ModuleOp> module =
        parseSourceString<ModuleOp>(part.str(), ParserConfig(&context, /*verifyAfterParse=*/false));
    if (!module) continue;
    if (failed(checkNesting(*module, part.size()))) return llvm::createStringError(error);
    forEachExternalConstant(*module,
                            [&](auto, const fs::path &file) { files.insert(folder / file); });
  }
  return files;
}

void makeDataFilesRelative(ModuleOp module, const fs::path &output) {
  fs::path folder = realFolder(output);
  forEachExternalConstant(module, [&](auto constant, const fs::path &file) {
    constant.setFile(StringRef(file.lexically_relative(folder).string()));
  });
}

} // namespace onnx_to_hip
