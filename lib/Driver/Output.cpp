#include "onnx-to-hip/Driver/Output.h"

#include "whole_file.h"

#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

#include <unistd.h>

namespace fs = std::filesystem;

namespace onnx_to_hip {
namespace {

constexpr const char *kStandardOutput = "-", *kDiscard = "/dev/null";

llvm::Error refuse(const fs::path &output, const llvm::Twine &reason) {
  return llvm::createStringError("cannot write '" + output.string() + "': " + reason);
}

std::error_code replaceFile(const fs::path &path, Writer write) {
  // The output's own name may be as long as a name can be.
  std::string name = ".onnx-to-hip." + std::to_string(llvm::sys::Process::GetRandomNumber());
  fs::path temporary = realFolder(path) / name;
  llvm::sys::RemoveFileOnSignal(temporary.string());
  auto fill = [](int file, void *writer) {
    return writeAll(file, *static_cast<Writer *>(writer)).value();
  };
  std::error_code error(create_whole_file(temporary.c_str(), fill, &write),
                        std::generic_category());
  if (!error) fs::rename(temporary, path, error);
  if (error) unlink(temporary.c_str());
  llvm::sys::DontRemoveFileOnSignal(temporary.string());
  return error;
}

} // namespace

fs::path realFolder(const fs::path &file) {
  std::error_code error;
  return fs::canonical(fs::absolute(file, error).parent_path(), error);
}

llvm::Error checkOutput(const fs::path &output, const std::set<fs::path> &sources) {
  if (output == kStandardOutput || output == kDiscard) return llvm::Error::success();
  fs::path folder = realFolder(output);
  if (folder.empty()) return refuse(output, "its folder does not exist");
  // /dev/stdout can lead to a regular file, and the link itself would be replaced.
  if (folder == "/dev") return refuse(output, "it is a device; - is standard output");
  std::error_code error;
  if (!fs::exists(output, error)) return llvm::Error::success();
  if (!fs::is_regular_file(output, error)) return refuse(output, "it is not a regular file");
  for (const fs::path &source : sources)
    if (fs::equivalent(output, source, error))
      return refuse(output, "it is one of the model's own files");
  return llvm::Error::success();
}

llvm::Error writeOutput(const fs::path &output, Writer write) {
  if (output == kDiscard) return llvm::Error::success();
  std::error_code error =
      output == kStandardOutput ? writeAll(STDOUT_FILENO, write) : replaceFile(output, write);
  return error ? refuse(output, error.message()) : llvm::Error::success();
}

std::error_code writeAll(int file, Writer write) {
  llvm::raw_fd_ostream stream(file, /*shouldClose=*/false);
  write(stream);
  stream.flush();
  std::error_code error = stream.error();
  stream.clear_error();
  return error;
}

} // namespace onnx_to_hip
