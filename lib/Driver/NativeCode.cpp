#include "NativeCode.h"

#include "Files.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

using Buffer = std::unique_ptr<llvm::MemoryBuffer>;

Buffer fail(Location loc, const Twine &message) {
  emitError(loc, message);
  return nullptr;
}

/// For any CPU of the host's architecture. The code only fills structs and makes calls, so
/// optimizing it would gain nothing.
std::unique_ptr<llvm::TargetMachine> createHostMachine(std::string &error) {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::Triple triple(llvm::sys::getProcessTriple());
  const llvm::Target *target = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!target) return nullptr;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      triple, "", "", {}, llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::None));
}

Buffer generateCode(ModuleOp module, Stage stage) {
  std::string error;
  std::unique_ptr<llvm::TargetMachine> machine = createHostMachine(error);
  if (!machine) return fail(module.getLoc(), "LLVM cannot compile for this host: " + error);

  registerBuiltinDialectTranslation(*module.getContext());
  registerLLVMDialectTranslation(*module.getContext());
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context, "model");
  if (!code) return nullptr;
  code->setTargetTriple(machine->getTargetTriple());
  code->setDataLayout(machine->createDataLayout());

  SmallVector<char, 0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (stage == Stage::LLVM) {
    code->print(stream, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
      return fail(module.getLoc(), "LLVM cannot write object files for this host");
    passes.run(*code);
  }
  return std::make_unique<llvm::SmallVectorMemoryBuffer>(std::move(bytes),
                                                         /*RequiresNullTerminator=*/false);
}

llvm::ErrorOr<std::string> findLinker() {
  if (auto linker = llvm::sys::findProgramByName("ld.lld", {ONNX_TO_HIP_LLVM_TOOLS})) return linker;
  if (auto linker = llvm::sys::findProgramByName("ld.lld")) return linker;
  return llvm::sys::findProgramByName("ld");
}

Buffer link(Buffer object, const std::filesystem::path &libraryFolder, Location loc) {
  llvm::ErrorOr<std::string> linker = findLinker();
  if (!linker) return fail(loc, "found no linker; install ld.lld or ld");
  std::string runtime = libraryFolder / ONNX_TO_HIP_RUNTIME_SONAME;
  if (!llvm::sys::fs::exists(runtime)) return fail(loc, "cannot find '" + runtime + "'");

  SmallString<128> objectPath, libraryPath;
  std::error_code error = llvm::sys::fs::createTemporaryFile("onnx-to-hip", "o", objectPath);
  llvm::FileRemover removeObject(objectPath, /*deleteIt=*/!error);
  if (!error) error = llvm::sys::fs::createTemporaryFile("onnx-to-hip", "so", libraryPath);
  llvm::FileRemover removeLibrary(libraryPath, /*deleteIt=*/!error);
  if (error) return fail(loc, "cannot create a temporary file: " + error.message());
  auto writeObject = [&](raw_ostream &stream) { stream << object->getBuffer(); };
  if (failed(writeOutput(objectPath.c_str(), writeObject, loc))) return nullptr;
  object.reset();

  std::string message;
  if (llvm::sys::ExecuteAndWait(*linker,
                                {*linker, "-shared", "--no-undefined", "-z", "noexecstack", "-o",
                                 libraryPath, objectPath, runtime},
                                /*Env=*/std::nullopt, /*Redirects=*/{}, /*SecondsToWait=*/0,
                                /*MemoryLimit=*/0, &message) != 0)
    return fail(loc, "'" + *linker + "' failed" + (message.empty() ? "" : ": ") + message);
  llvm::ErrorOr<Buffer> library = llvm::MemoryBuffer::getFile(libraryPath);
  if (!library) return fail(loc, "cannot read what was linked: " + library.getError().message());
  return std::move(*library);
}

} // namespace

Buffer emitNativeCode(ModuleOp module, const CompileOptions &options) {
  Buffer code = generateCode(module, options.emit);
  if (!code || options.emit != Stage::SharedObject) return code;
  return link(std::move(code), options.libraryFolder, module.getLoc());
}

} // namespace onnx_to_hip
