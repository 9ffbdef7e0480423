// The options are read with getopt. LLVM's parser would take a name that starts with @ for a file
// of more options.
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Driver/Compile.h"
#include "onnx-to-hip/Driver/Inspect.h"
#include "onnx-to-hip/Driver/Process.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"

extern "C" {
#include "command_line.h"
}

using namespace onnx_to_hip;

namespace {

constexpr const char *kUsage = R"(Usage: onnx-to-hip [options] MODEL.{onnx,mlir} -o FILE
       onnx-to-hip [options] MODEL.{onnx,mlir} --inspect
Compiles an ONNX model to calls into libruntime. A model that starts with - comes after --.
)";

constexpr option_row kOptions[] = {
    {"-o", "FILE", "the file to write, or - for standard output", 0},
    {"--inspect", nullptr, "list the inputs, outputs and quantized layers, and write no file", 0},
    {"--json", nullptr, "with --inspect: list them as JSON", 0},
    {"--emit", "STAGE",
     "so (a shared object, the default), obj, llvm (LLVM IR),\n"
     "or the MLIR of a dialect: onnx or hip",
     0},
    {"--input", "TENSOR", "start at this tensor, as an input (repeatable)", 0},
    {"--output", "TENSOR", "compute this, not the graph's outputs (repeatable)", 0},
    {"--weights-layout", "LAYOUT",
     "the order of QMoE's integer weights, if the model leaves doubt:\n"
     "raw as in the schema, or cuda as in exports for CUDA",
     0},
    {"--bind-data", "HOW",
     "what a data file must keep for the model to load: contents\n"
     "(the default), or size for weights that are written later",
     0},
    {"--symbol", "NAME", "export this name in place of onnx_to_hip_program", 0},
    {}};

constexpr choice kStages[] = {{"onnx", int(Stage::Onnx)},       {"hip", int(Stage::Hip)},
                              {"llvm", int(Stage::LLVM)},       {"obj", int(Stage::Object)},
                              {"so", int(Stage::SharedObject)}, {}};
constexpr choice kLayouts[] = {
    {"raw", int(WeightsLayout::Raw)}, {"cuda", int(WeightsLayout::Cuda)}, {}};
constexpr choice kIgnoresContents[] = {{"contents", false}, {"size", true}, {}};

std::vector<std::string> valuesOf(const char *option) {
  std::vector<std::string> values;
  for (int at = 0; const char *value = next_value(option, &at);) values.emplace_back(value);
  return values;
}

CompileOptions parseOptions(int argc, char **argv) {
  read_command_line(argc, argv, kUsage, kOptions,
                    "onnx-to-hip " ONNX_TO_HIP_VERSION " (LLVM " LLVM_VERSION_STRING ")");
  CompileOptions options{};
  options.output = option_text("-o", "");
  options.emit = Stage(option_choice("--emit", kStages, int(Stage::SharedObject)));
  options.cut = {valuesOf("--input"), valuesOf("--output")};
  if (has_option("--weights-layout"))
    options.weightsLayout = WeightsLayout(option_choice("--weights-layout", kLayouts, 0));
  options.ignoresDataContents = option_choice("--bind-data", kIgnoresContents, false);
  options.symbol = has_option("--symbol") ? option_text("--symbol", nullptr) : kDefaultSymbol;
  options.model = sole_model("");
  const bool inspects = has_option("--inspect");
  if (inspects && (!options.output.empty() || options.emit != Stage::SharedObject))
    refuse("--inspect writes no file; expected no -o or --emit beside it");
  if (has_option("--json") && !inspects) refuse("--json is given; expected --inspect beside it");
  if (!inspects && options.output.empty())
    refuse("no output is given; expected -o FILE or --inspect");
  return options;
}

} // namespace

int main(int argc, char **argv) {
  failWithoutCrashing("onnx-to-hip");
  CompileOptions options = parseOptions(argc, argv);
  std::filesystem::path executable =
      llvm::sys::fs::getMainExecutable(argv[0], reinterpret_cast<void *>(&parseOptions));
  options.libraryFolder = executable.parent_path().parent_path() / "lib";
  bool compiled = llvm::succeeded(has_option("--inspect") ? inspect(options, has_option("--json"))
                                                          : compile(options));
  // A warning that could not be printed does not undo the compile.
  llvm::errs().clear_error();
  return compiled ? EXIT_SUCCESS : EXIT_FAILURE;
}
