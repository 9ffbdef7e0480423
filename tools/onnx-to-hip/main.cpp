// The options are read with getopt. LLVM's parser would take a name that starts with @ for a file
// of more options.
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Driver/Compile.h"
#include "onnx-to-hip/Driver/Inspect.h"
#include "onnx-to-hip/Driver/Process.h"

#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"

#include <getopt.h>

using namespace onnx_to_hip;

namespace {

constexpr const char *kVersion =
    "onnx-to-hip " ONNX_TO_HIP_VERSION " (LLVM " LLVM_VERSION_STRING ")\n";

constexpr const char *kUsage = R"(Usage: onnx-to-hip [options] MODEL.{onnx,mlir} -o FILE
       onnx-to-hip [options] MODEL.{onnx,mlir} --inspect
Compiles an ONNX model to calls into libruntime.

  -o FILE                  The file to write, or - for standard output
  --inspect                List the inputs, outputs and quantized layers, and write no file
  --emit=STAGE             What to write:
                             onnx  MLIR in the onnx dialect
                             hip   MLIR in the hip dialect
                             llvm  LLVM IR
                             obj   An object file
                             so    A shared object (the default)
  --input TENSOR           Start at this tensor, as an input (repeatable)
  --output TENSOR          Compute this, not the graph's outputs (repeatable)
  --weights-layout=LAYOUT  The order of QMoE's integer weights, where the model does not state it:
                             raw   As the operator's schema describes
                             cuda  Prepacked, as exports for CUDA are by default
  --bind-data=HOW          What a data file must keep for the compiled model to load:
                             contents  The bytes that it has now (the default)
                             size      Only its size, for weights that are written later
  --symbol NAME            Export this name in place of onnx_to_hip_program
  --                       What follows is the model, even if it starts with -
  -h, --help               Print this
  --version                Print the version
)";

constexpr option kOptions[] = {{"emit", required_argument, nullptr, 'e'},
                               {"inspect", no_argument, nullptr, 'n'},
                               {"input", required_argument, nullptr, 'I'},
                               {"output", required_argument, nullptr, 'O'},
                               {"weights-layout", required_argument, nullptr, 'w'},
                               {"bind-data", required_argument, nullptr, 'b'},
                               {"symbol", required_argument, nullptr, 's'},
                               {"help", no_argument, nullptr, 'h'},
                               {"version", no_argument, nullptr, 'v'},
                               {}};

constexpr std::pair<llvm::StringRef, Stage> kStages[] = {{"onnx", Stage::Onnx},
                                                         {"hip", Stage::Hip},
                                                         {"llvm", Stage::LLVM},
                                                         {"obj", Stage::Object},
                                                         {"so", Stage::SharedObject}};
constexpr std::pair<llvm::StringRef, WeightsLayout> kLayouts[] = {{"raw", WeightsLayout::Raw},
                                                                  {"cuda", WeightsLayout::Cuda}};

constexpr std::pair<llvm::StringRef, bool> kIgnoresContents[] = {{"contents", false},
                                                                 {"size", true}};

[[noreturn]] void refuse(const llvm::Twine &message) {
  llvm::errs() << "onnx-to-hip: error: " << message << " (see --help)\n";
  std::exit(EXIT_FAILURE);
}

[[noreturn]] void printAndExit(const char *text) {
  llvm::outs() << text;
  std::exit(EXIT_SUCCESS);
}

template <typename Choices>
auto choose(llvm::StringRef option, llvm::StringRef given, const Choices &choices) {
  std::string names;
  for (auto [name, choice] : choices) {
    if (name == given) return choice;
    names += (names.empty() ? "" : " or ") + name.str();
  }
  refuse(option + " is '" + given + "'; expected " + names);
}

struct Options : CompileOptions {
  bool inspects;
};

Options parseOptions(int argc, char **argv) {
  Options options{};
  options.emit = Stage::SharedObject;
  options.symbol = kDefaultSymbol;
  std::vector<const char *> models;
  // The leading - has the model reported in its place, whatever POSIXLY_CORRECT says.
  constexpr int kOperand = 1;
  for (int key = 0; (key = getopt_long(argc, argv, "-ho:", kOptions, nullptr)) != -1;) {
    switch (key) {
    case kOperand:
      models.push_back(optarg);
      break;
    case 'o':
      options.output = optarg;
      break;
    case 'e':
      options.emit = choose("--emit", optarg, kStages);
      break;
    case 'n':
      options.inspects = true;
      break;
    case 'I':
      options.cut.inputs.emplace_back(optarg);
      break;
    case 'O':
      options.cut.outputs.emplace_back(optarg);
      break;
    case 'w':
      options.weightsLayout = choose("--weights-layout", optarg, kLayouts);
      break;
    case 'b':
      options.ignoresDataContents = choose("--bind-data", optarg, kIgnoresContents);
      break;
    case 's':
      options.symbol = optarg;
      break;
    case 'h':
      printAndExit(kUsage);
    case 'v':
      printAndExit(kVersion);
    default:
      std::exit(EXIT_FAILURE); // getopt has said why.
    }
  }
  models.insert(models.end(), argv + optind, argv + argc);
  if (models.size() != 1) refuse(llvm::Twine(models.size()) + " models are given; expected one");
  if (options.inspects && (!options.output.empty() || options.emit != Stage::SharedObject))
    refuse("--inspect writes no file; expected no -o or --emit beside it");
  if (!options.inspects && options.output.empty())
    refuse("no output is given; expected -o FILE or --inspect");
  options.model = models.front();
  return options;
}

} // namespace

int main(int argc, char **argv) {
  failWithoutCrashing("onnx-to-hip");
  Options options = parseOptions(argc, argv);
  std::filesystem::path executable =
      llvm::sys::fs::getMainExecutable(argv[0], reinterpret_cast<void *>(&parseOptions));
  options.libraryFolder = executable.parent_path().parent_path() / "lib";
  bool compiled = llvm::succeeded(options.inspects ? inspect(options) : compile(options));
  // A warning that could not be printed does not undo the compile.
  llvm::errs().clear_error();
  return compiled ? EXIT_SUCCESS : EXIT_FAILURE;
}
