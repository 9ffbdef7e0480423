#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Driver/Compile.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"

#include <csignal>

using namespace onnx_to_hip;
namespace cl = llvm::cl;

namespace {

void printVersion(llvm::raw_ostream &out) {
  out << "onnx-to-hip " ONNX_TO_HIP_VERSION " (LLVM " LLVM_VERSION_STRING ")\n";
}

/// Makes a file size limit an ordinary write error. Merely ignoring the signal would not last,
/// because LLVM installs a handler for it.
void blockFileSizeSignal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
}

} // namespace

int main(int argc, char **argv) {
  cl::OptionCategory category("Compiler options");
  cl::cat ours(category);
  cl::opt<std::string> model(cl::Positional, cl::Required, cl::desc("MODEL.{onnx,mlir}"), ours);
  cl::opt<std::string> output("o", cl::Required, cl::value_desc("file"),
                              cl::desc("The file to write, or - for standard output"), ours);
  cl::opt<Stage> emit(
      "emit", cl::init(Stage::SharedObject), cl::desc("What to write"), ours,
      cl::values(clEnumValN(Stage::Onnx, "onnx", "MLIR in the onnx dialect"),
                 clEnumValN(Stage::Hip, "hip", "MLIR in the hip dialect"),
                 clEnumValN(Stage::LLVM, "llvm", "LLVM IR"),
                 clEnumValN(Stage::Object, "obj", "An object file"),
                 clEnumValN(Stage::SharedObject, "so", "A shared object (the default)")));
  cl::list<std::string> inputs("input", cl::value_desc("tensor"), ours,
                               cl::desc("Start at this tensor, as an input (repeatable)"));
  cl::list<std::string> outputs("output", cl::value_desc("tensor"), ours,
                                cl::desc("Compute this, not the graph's outputs (repeatable)"));
  cl::opt<WeightsLayout> weightsLayout(
      "weights-layout", cl::init(WeightsLayout::Unstated), ours,
      cl::desc("The order of QMoE's integer weights, where the model does not state it"),
      cl::values(clEnumValN(WeightsLayout::Raw, "raw", "As the operator's schema describes"),
                 clEnumValN(WeightsLayout::Cuda, "cuda",
                            "Prepacked, as exports for CUDA are by default")));
  cl::opt<std::string> symbol("symbol", cl::init(kDefaultSymbol), cl::value_desc("name"), ours,
                              cl::desc("Export this name in place of onnx_to_hip_program"));
  cl::HideUnrelatedOptions(category);
  cl::SetVersionPrinter(printVersion);
  cl::ParseCommandLineOptions(argc, argv, "Compiles an ONNX model to calls into libruntime\n");

  blockFileSizeSignal();
  std::filesystem::path executable =
      llvm::sys::fs::getMainExecutable(argv[0], reinterpret_cast<void *>(&printVersion));
  CompileOptions options{model.getValue(),
                         output.getValue(),
                         emit,
                         {inputs, outputs},
                         weightsLayout,
                         symbol,
                         executable.parent_path().parent_path() / "lib"};
  return llvm::succeeded(compile(options)) ? EXIT_SUCCESS : EXIT_FAILURE;
}
