// What the onnx and hip dialects have in common.
#ifndef ONNX_TO_HIP_DIALECT_COMMON_TD
#define ONNX_TO_HIP_DIALECT_COMMON_TD

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "onnx-to-hip/Dialect/Tables.td"

// Written like I64Attr, but read as a signed number.
def Int64Attr : TypedSignlessIntegerAttrBase<I64, "int64_t", "64-bit integer"> {
  let convertFromStorage = "$_self.getInt()";
}

def ZeroByDefault : DefaultValuedOptionalAttr<Int64Attr, "0">;

// Prints each operand that is present as `name(%value : type)`.
class NamedOperands<dag operands> {
  list<string> names = !foreach(i, !range(!size(operands)), !getdagname(operands, i));
  list<int> omissible = !filter(i, !range(names),
      !or(!isa<Optional>(!getdagarg<Constraint>(operands, i)),
          !isa<Variadic>(!getdagarg<Constraint>(operands, i))));
  list<Trait> traits = !if(!gt(!size(omissible), 1), [AttrSizedOperandSegments], []<Trait>);
  string format = !interleave(!foreach(i, !range(names),
      !if(!empty(!filter(j, omissible, !eq(i, j))),
          "`" # names[i] # "` `(` $" # names[i] # " `:` type($" # names[i] # ") `)`",
          "(`" # names[i] # "` `(` $" # names[i] # "^ `:` type($" # names[i] # ") `)`)?")), " ");
}

class StoredConstantOp<Dialect dialect, string mnemonic, Type type, dag extra = (ins)>
    : Op<dialect, mnemonic, [Pure]> {
  let summary = "A weight, embedded in the model or kept in a data file";
  let description = [{
    Either `value` holds the elements, or they lie in `file` from `offset` on. `file_bytes` is the
    size of that whole file, which libruntime checks before it reads any.
  }];
  let arguments = !con((ins StrAttr:$tensor_name, OptionalAttr<ElementsAttr>:$value,
                            OptionalAttr<StrAttr>:$file, ZeroByDefault:$offset,
                            ZeroByDefault:$file_bytes), extra);
  let results = (outs type:$result);
  let assemblyFormat = "$tensor_name attr-dict `:` type($result)";
  let hasVerifier = 1;
}

#endif
