#include "onnx-to-hip/Driver/MlirText.h"

#include "onnx-to-hip/Dialect/Limits.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using llvm::StringRef;
using llvm::Twine;

namespace onnx_to_hip {
namespace {

/// By how much an alias may pass the size of the whole text, once its own aliases are written out.
constexpr int64_t kMaxAliasGrowth = 1 << 20;

bool isWordCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.'; }

/// The length of the comment, string, word or sign at the start.
size_t tokenLength(StringRef text) {
  if (text.starts_with("//")) return text.find_first_of("\r\n");
  if (text.starts_with("->") || text.starts_with(">=") || text.starts_with("<=")) return 2;
  if (text.front() == '"') {
    size_t end = 1;
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    return end + 1;
  }
  if (text.front() == '#' || text.front() == '!')
    return text.find_if_not([](char c) { return isWordCharacter(c) || c == '-'; }, 1);
  return std::max<size_t>(text.find_if_not(isWordCharacter), 1);
}

class NestingCheck {
public:
  explicit NestingCheck(StringRef text) : text(text), rest(text) {}

  llvm::Error run() {
    while (!rest.empty()) {
      StringRef token = rest.take_front(tokenLength(rest));
      rest = rest.drop_front(token.size());
      if (token == "\n" && depth == 0 && hasValue) endDefinition();
      if (llvm::isSpace(token.front()) || token.starts_with("//")) continue;
      if (take(token) > kMaxNesting)
        return refuse("nests over " + Twine(kMaxNesting) + " levels deep");
      if (int64_t most = text.size() + kMaxAliasGrowth; !defining.empty() && defined.bytes > most)
        return refuse("expands to over " + Twine(most) + " bytes");
    }
    return llvm::Error::success();
  }

private:
  /// Of an alias with its own aliases written out.
  struct Extent {
    int64_t depth = 0, bytes = 0;
  };

  /// Gives the depth that the token reaches.
  int64_t take(StringRef token) {
    char first = token.front();
    bool isAlias = first == '#' || first == '!';
    if (isAlias && depth == 0 && rest.ltrim().starts_with("=")) {
      endDefinition();
      defining = token;
      return 0;
    }
    if (token.size() == 1 && StringRef("([{<").contains(first)) ++depth;
    if (token.size() == 1 && StringRef(")]}>").contains(first) && depth > 0) --depth;
    countAffineOperators(token);

    Extent named = isAlias ? aliases.lookup(token) : Extent();
    int64_t reached = depth + named.depth + affineOperators;
    hasValue |= token != "=";
    defined.depth = std::max(defined.depth, reached);
    defined.bytes += named.bytes + static_cast<int64_t>(token.size());
    return reached;
  }

  /// Each one is a level for the parser, with no bracket to show it.
  void countAffineOperators(StringRef token) {
    if (affineDepth && depth <= *affineDepth) {
      affineDepth.reset();
      affineOperators = 0;
    }
    if (!affineDepth && (token == "affine_map" || token == "affine_set")) affineDepth = depth;
    constexpr StringRef kOperators[] = {"+", "-", "*", "mod", "floordiv", "ceildiv"};
    if (affineDepth && llvm::is_contained(kOperators, token)) ++affineOperators;
  }

  void endDefinition() {
    if (!defining.empty()) aliases[defining] = defined;
    defining = "";
    defined = {};
    hasValue = false;
  }

  llvm::Error refuse(const Twine &fault) const {
    size_t line = text.drop_back(rest.size()).count('\n') + 1;
    return llvm::createStringError("line " + Twine(line) + " " + fault +
                                   "; expected at most that many");
  }

  StringRef text, rest;
  int64_t depth = 0, affineOperators = 0;
  std::optional<int64_t> affineDepth;
  llvm::StringMap<Extent> aliases;
  StringRef defining;
  Extent defined;
  bool hasValue = false;
};

} // namespace

llvm::Expected<StringRef> mlirText(StringRef bytes) {
  bytes.consume_front("\xEF\xBB\xBF");
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return llvm::createStringError("the text is UTF-16; expected UTF-8");
  if (bytes.starts_with("ML\xEFR"))
    return llvm::createStringError("the file is MLIR bytecode; expected text");
  if (llvm::Error error = NestingCheck(bytes).run()) return error;
  return bytes;
}

} // namespace onnx_to_hip
