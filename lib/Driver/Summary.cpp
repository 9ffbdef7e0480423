#include "Summary.h"

#include "Diagnostics.h"
#include "LayerText.h"
#include "NameRanges.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <map>

using namespace llvm;

namespace onnx_to_hip {
namespace {

/// The names that have each description, in the order in which the descriptions first came.
template <typename Description>
using NamesBy = MapVector<Description, std::vector<std::string>, std::map<Description, unsigned>>;

std::string describe(const Port &port) {
  return port.type + (port.dimensions ? " [" + join(*port.dimensions, ", ") + "]" : "");
}

void printPorts(raw_ostream &out, StringRef heading, ArrayRef<Port> ports) {
  if (ports.empty()) return;
  NamesBy<std::string> groups;
  for (const Port &port : ports) groups[describe(port)].push_back(port.name);
  out << heading << " (" << ports.size() << "):\n";
  for (const auto &[description, names] : groups)
    for (const std::string &name : joinNumberedNames(names))
      out << "  " << withoutControls(name) << ": " << withoutControls(description) << "\n";
  out << "\n";
}

void printLayers(raw_ostream &out, StringRef heading, ArrayRef<Layer> layers) {
  if (layers.empty()) return;
  NamesBy<std::vector<std::string>> groups;
  for (const Layer &layer : layers) groups[layer.lines].push_back(layer.name);
  out << heading << " (" << layers.size() << "):\n";
  for (const auto &[lines, names] : groups) {
    for (const std::string &name : joinNumberedNames(names))
      out << "  " << withoutControls(name) << "\n";
    for (const std::string &line : lines) out << "    " << withoutControls(line) << "\n";
  }
  out << "\n";
}

void printWeights(raw_ostream &out, uint64_t bytes) {
  out << "Weights: " << bytesText(bytes);
  double megabytes = static_cast<double>(bytes) / 1e6;
  if (megabytes >= 1000)
    out << formatv(" ({0:F1} GB)", megabytes / 1000);
  else if (megabytes >= 1)
    out << formatv(" ({0:F1} MB)", megabytes);
  out << "\n";
}

} // namespace

void printSummary(raw_ostream &out, const Summary &summary) {
  printPorts(out, "Inputs", summary.inputs);
  printPorts(out, "Outputs", summary.outputs);
  printLayers(out, "QMoE layers", summary.qmoes);
  printLayers(out, "MatMulNBits layers", summary.matmuls);
  if (summary.weightBytes) printWeights(out, *summary.weightBytes);
  if (!summary.compiles)
    out << "The model does not compile.\n";
  else if (summary.obstacle.empty() && !summary.unpacked.empty())
    out << "The model compiles, but generates for one sequence at a time: "
        << withoutControls(summary.unpacked) << ".\n";
  else if (summary.obstacle.empty())
    out << "The model compiles.\n";
  else
    out << "The model compiles, but cannot generate: " << withoutControls(summary.obstacle)
        << ".\n";
}

void printAsJson(raw_ostream &out, const Summary &summary) {
  auto each = [](const auto &items, auto convert) {
    return json::Array(map_range(items, convert));
  };
  auto port = [](const Port &one) -> json::Value {
    return json::Object{{"name", one.name},
                        {"type", one.type},
                        {"shape", one.dimensions ? json::Value(*one.dimensions) : nullptr}};
  };
  auto layer = [](const Layer &one) -> json::Value {
    return json::Object{{"name", one.name}, {"description", one.lines}};
  };
  auto ifAny = [](const std::string &text) { return text.empty() ? json::Value(nullptr) : text; };
  auto path = [](const std::filesystem::path &file) { return file.string(); };
  out << formatv("{0:2}\n", json::Value(json::Object{
                                {"inputs", each(summary.inputs, port)},
                                {"outputs", each(summary.outputs, port)},
                                {"qmoe_layers", each(summary.qmoes, layer)},
                                {"matmul_nbits_layers", each(summary.matmuls, layer)},
                                {"weight_bytes",
                                 summary.weightBytes ? json::Value(*summary.weightBytes) : nullptr},
                                {"data_files", each(summary.dataFiles, path)},
                                {"compiles", summary.compiles},
                                {"cannot_generate", ifAny(summary.obstacle)},
                                {"cannot_batch", ifAny(summary.unpacked)}}));
}

} // namespace onnx_to_hip
