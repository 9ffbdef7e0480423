#include "Diagnostics.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
namespace fs = std::filesystem;

namespace onnx_to_hip {
namespace {

StringRef severityName(DiagnosticSeverity severity) {
  if (severity == DiagnosticSeverity::Error) return "error";
  return severity == DiagnosticSeverity::Warning ? "warning" : "note";
}

void print(Diagnostic &diagnostic, const fs::path &model, raw_ostream &out) {
  out << withoutControls(model.string());
  Location loc = diagnostic.getLocation();
  if (auto named = loc->findInstanceOf<NameLoc>())
    out << ": " << withoutControls(named.getName());
  else if (auto place = loc->findInstanceOf<FileLineColLoc>(); place && place.getLine() > 0)
    out << ":" << place.getLine() << ":" << place.getColumn();
  // A remark holds options to paste into a shell, which must stay exact.
  bool isExact = diagnostic.getSeverity() == DiagnosticSeverity::Remark;
  out << ": " << severityName(diagnostic.getSeverity()) << ": "
      << (isExact ? diagnostic.str() : withoutControls(diagnostic.str())) << "\n";
}

} // namespace

std::string withoutControls(StringRef text) {
  std::string shown;
  for (char c : text)
    shown += llvm::isASCII(c) && !llvm::isPrint(c) ? "\\x" + llvm::toHex(StringRef(&c, 1))
                                                   : std::string(1, c);
  return shown;
}

void printDiagnostics(MLIRContext &context, const fs::path &model, raw_ostream &out) {
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler(
      [&model, &out](Diagnostic &diagnostic) { print(diagnostic, model, out); });
}

LogicalResult report(llvm::Error error, Location loc) {
  return error ? emitError(loc, toString(std::move(error))) : success();
}

} // namespace onnx_to_hip
