#ifndef ONNX_TO_HIP_DIALECT_HIP_HIPOPS_TD
#define ONNX_TO_HIP_DIALECT_HIP_HIPOPS_TD

include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "onnx-to-hip/Dialect/Common.td"

def Hip_Dialect : Dialect {
  let name = "hip";
  let cppNamespace = "::onnx_to_hip::hip";
  let summary = "The calls that libruntime offers, with every size and layout spelled out";
}

def Hip_Activation : I32EnumAttr<"Activation", "an rt_activation", [
    I32EnumAttrCase<"SwigluInterleaved", 1, "swiglu_interleaved">,
    I32EnumAttrCase<"SwigluHalves", 2, "swiglu_halves">]> {
  let cppNamespace = "::onnx_to_hip::hip";
}

def Hip_Buffer : ConfinedType<AnyMemRef,
    [CPred<"::llvm::cast<::mlir::MemRefType>($_self).getLayout().isIdentity()">],
    "dense memref", "::mlir::MemRefType">;
def Hip_Tensor : AnyTypeOf<[AnyRankedTensor, Hip_Buffer], "", "::mlir::ShapedType">;

//===--- Operators --------------------------------------------------------------------------===//

// An operator writes into its `output` operand. On tensors it returns the filled tensor, and on
// memrefs nothing. Sizes known only at run time are `index` operands, so that a memref can become a
// bare pointer.
class Hip_Operator<string mnemonic, dag inputs, dag attributes, string prefix = "">
    : Op<Hip_Dialect, mnemonic, [AttrSizedOperandSegments, DestinationStyleOpInterface]> {
  defvar operands = !con(inputs, (ins Hip_Tensor:$output));
  let arguments = !con(operands, attributes);
  let results = (outs Optional<AnyRankedTensor>:$result);
  let assemblyFormat =
      prefix # " " # NamedOperands<operands>.format # " attr-dict (`->` type($result)^)?";
  let hasVerifier = 1;
  code accessors = "";
  let extraClassDeclaration = accessors # [{
    ::mlir::MutableOperandRange getDpsInitsMutable() { return getOutputMutable(); }
  }];
}

def Hip_QMoEOp : Hip_Operator<"qmoe",
    (ins Index:$tokens, Hip_Tensor:$input, Hip_Tensor:$router_logits,
         Hip_Tensor:$fc1_weights, Hip_Tensor:$fc1_scales,
         Optional<Hip_Tensor>:$fc1_zero_points, Optional<Hip_Tensor>:$fc1_bias,
         Hip_Tensor:$fc2_weights, Hip_Tensor:$fc2_scales,
         Optional<Hip_Tensor>:$fc2_zero_points, Optional<Hip_Tensor>:$fc2_bias),
    (ins Int64Attr:$experts, Int64Attr:$hidden_size, Int64Attr:$intermediate_size, Int64Attr:$bits,
         Int64Attr:$fc1_block_size, Int64Attr:$fc1_zp_elem_size,
         Int64Attr:$fc2_block_size, Int64Attr:$fc2_zp_elem_size,
         Int64Attr:$top_k, BoolAttr:$normalize_routing_weights, Hip_Activation:$activation,
         F32Attr:$activation_alpha, F32Attr:$activation_beta, F32Attr:$swiglu_limit),
    "$activation"> {
  let summary = "A call to wrap_qmoe";
  let description = [{
    Each FC has its own block size and `zp_elem_size`, which mean what they do in `rt_fc`. Of an
    FC's tensors only the number of elements matters, not the shape.
  }];
  let accessors = "Fc getFc1(); Fc getFc2();";
}

def Hip_MatMulNBitsOp : Hip_Operator<"matmul_nbits",
    (ins Index:$rows, Hip_Tensor:$input, Hip_Tensor:$weights, Hip_Tensor:$scales,
         Optional<Hip_Tensor>:$zero_points, Optional<Hip_Tensor>:$bias),
    (ins Int64Attr:$n, Int64Attr:$k, Int64Attr:$bits, Int64Attr:$block_size,
         Int64Attr:$zp_elem_size)> {
  let summary = "A call to wrap_matmul_nbits";
  let accessors = "Fc getFc();";
}

def Hip_RequireEqualOp : Op<Hip_Dialect, "require_equal"> {
  let summary = "Ends the run with an error unless two sizes are equal";
  let arguments = (ins Index:$found, Index:$expected, StrAttr:$what);
  let assemblyFormat = "$found `,` $expected `,` $what attr-dict";
}

//===--- Memory -----------------------------------------------------------------------------===//

def Hip_ConstantOp : StoredConstantOp<Hip_Dialect, "constant",
    ConfinedType<Hip_Tensor, [HasStaticShapePred], "statically shaped tensor or memref",
                 "::mlir::ShapedType">>;

// A memref that the rt_frame provides. `sizes` has one entry for each dynamic dimension.
class Hip_FrameOp<string mnemonic> : Op<Hip_Dialect, mnemonic> {
  let results = (outs Hip_Buffer:$memref);
  let hasVerifier = 1;
  let extraClassDefinition = [{
    ::llvm::LogicalResult $cppClass::verify() {
      return verifyFrameOp(*this, getIndex(), getSizes().size());
    }
  }];
}

def Hip_InputOp : Hip_FrameOp<"input"> {
  let summary = "One of the model's inputs, and its dynamic dimensions";
  let arguments = (ins Int64Attr:$index, StrAttr:$tensor_name);
  let results = (outs Hip_Buffer:$memref, Variadic<Index>:$sizes);
  let assemblyFormat = "$index $tensor_name attr-dict `:` type($memref) (`,` type($sizes)^)?";
}

def Hip_OutputOp : Hip_FrameOp<"output"> {
  let summary = "The memory of one of the model's outputs";
  let arguments = (ins Int64Attr:$index, StrAttr:$tensor_name, Variadic<Index>:$sizes);
  let assemblyFormat = "$index $tensor_name `(` $sizes `)` attr-dict `:` type($memref)";
}

def Hip_BufferOp : Hip_FrameOp<"buffer"> {
  let summary = "Working memory, valid until the next hip.buffer with the same index";
  let arguments = (ins Int64Attr:$index, Variadic<Index>:$sizes);
  let assemblyFormat = "$index `(` $sizes `)` attr-dict `:` type($memref)";
}

def Hip_CopyOp : Op<Hip_Dialect, "copy", [AllTypesMatch<["source", "target"]>]> {
  let summary = "A copy on the device";
  let arguments = (ins Hip_Buffer:$source, Hip_Buffer:$target, Index:$bytes);
  let assemblyFormat = "$source `to` $target `,` $bytes attr-dict `:` type($source)";
}

#endif
