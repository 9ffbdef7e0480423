#include "NameRanges.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace onnx_to_hip {
namespace {

std::string rangesText(ArrayRef<uint64_t> numbers) {
  if (numbers.size() == 1) return std::to_string(numbers.front());
  SmallVector<std::string> ranges;
  for (size_t first = 0, end = 1; end <= numbers.size(); ++end) {
    if (end < numbers.size() && numbers[end] == numbers[end - 1] + 1) continue;
    ranges.push_back(std::to_string(numbers[first]));
    if (end - first > 1) ranges.back() += ".." + std::to_string(numbers[end - 1]);
    first = end;
  }
  return "{" + join(ranges, ",") + "}";
}

} // namespace

std::vector<std::string> joinNumberedNames(ArrayRef<std::string> names) {
  // By what stands before and after the number. A name without one is alone, under its position.
  MapVector<std::tuple<StringRef, StringRef, size_t>, SmallVector<uint64_t>> families;
  for (size_t position = 0; position < names.size(); ++position) {
    StringRef name = names[position], stem = name.take_until(isDigit);
    StringRef digits = name.drop_front(stem.size()).take_while(isDigit);
    uint32_t number = 0;
    if (to_integer(digits, number, 10) && digits == std::to_string(number))
      families[{stem, name.drop_front(stem.size() + digits.size()), 0}].push_back(number);
    else
      families.try_emplace({name, "", position + 1});
  }
  std::vector<std::string> joined;
  for (const auto &[family, numbers] : families) {
    auto [stem, rest, position] = family;
    joined.push_back((stem + (numbers.empty() ? "" : rangesText(numbers)) + rest).str());
  }
  return joined;
}

} // namespace onnx_to_hip
