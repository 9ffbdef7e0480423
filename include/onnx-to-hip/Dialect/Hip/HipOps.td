#ifndef ONNX_TO_HIP_DIALECT_HIP_HIPOPS_TD
#define ONNX_TO_HIP_DIALECT_HIP_HIPOPS_TD

include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/ViewLikeInterface.td"
include "onnx-to-hip/Dialect/Common.td"

def Hip_Dialect : Dialect {
  let name = "hip";
  let cppNamespace = "::onnx_to_hip::hip";
  let summary = "The calls that libruntime offers, with every size and layout spelled out";
}

def Hip_Activation : I32EnumAttr<"Activation", "an rt_activation", [
    I32EnumAttrCase<"SwigluInterleaved", 1, "swiglu_interleaved">,
    I32EnumAttrCase<"SwigluHalves", 2, "swiglu_halves">,
    I32EnumAttrCase<"SwigluFc3", 3, "swiglu_fc3">,
    I32EnumAttrCase<"Relu", 4, "relu">,
    I32EnumAttrCase<"Gelu", 5, "gelu">,
    I32EnumAttrCase<"Silu", 6, "silu">,
    I32EnumAttrCase<"Identity", 7, "identity">]> {
  let cppNamespace = "::onnx_to_hip::hip";
}

def Hip_LoadKind : I32EnumAttr<"LoadKind", "an rt_load_kind", [
    I32EnumAttrCase<"Fp4AlongN", 1, "fp4_along_n">,
    I32EnumAttrCase<"Sm80", 2, "sm80">,
    I32EnumAttrCase<"Sm90", 3, "sm90">,
    I32EnumAttrCase<"BlockIndices", 4, "block_indices">]> {
  let cppNamespace = "::onnx_to_hip::hip";
}

def Hip_MapFunction : I32EnumAttr<"MapFunction", "an rt_map_function", [
    I32EnumAttrCase<"Cast", 1, "cast">,
    I32EnumAttrCase<"Add", 2, "add">,
    I32EnumAttrCase<"Sub", 3, "sub">,
    I32EnumAttrCase<"Mul", 4, "mul">,
    I32EnumAttrCase<"Sigmoid", 5, "sigmoid">,
    I32EnumAttrCase<"GatedAdd", 6, "gated_add">]> {
  let cppNamespace = "::onnx_to_hip::hip";
}

def Hip_AxisFunction : I32EnumAttr<"AxisFunction", "an rt_axis_function", [
    I32EnumAttrCase<"Sum", 1, "sum">,
    I32EnumAttrCase<"Softmax", 2, "softmax">]> {
  let cppNamespace = "::onnx_to_hip::hip";
}

def Hip_Buffer : ConfinedType<AnyMemRef,
    [CPred<"::llvm::cast<::mlir::MemRefType>($_self).getLayout().isIdentity()">],
    "dense memref", "::mlir::MemRefType">;
def Hip_Tensor : AnyTypeOf<[AnyRankedTensor, Hip_Buffer], "", "::mlir::ShapedType">;
def Hip_Optional : Optional<Hip_Tensor>;

//===--- Operators --------------------------------------------------------------------------===//

// An operator writes into its `output` operand and any after it. On tensors it returns the filled
// tensors, and on memrefs nothing. Sizes known only at run time are `index` operands, so that a
// memref can become a bare pointer. Names mean what they do in the call's argument struct.
class Hip_Operator<string mnemonic, dag inputs, dag attributes, string prefix = "",
                   dag moreOutputs = (ins),
                   dag operands = !con(inputs, (ins Hip_Tensor:$output), moreOutputs)>
    : Op<Hip_Dialect, mnemonic, [DestinationStyleOpInterface] # NamedOperands<operands>.traits> {
  let arguments = !con(operands, attributes);
  let results = (outs Variadic<AnyRankedTensor>:$filled);
  let assemblyFormat =
      prefix # " " # NamedOperands<operands>.format # " attr-dict (`->` type($filled)^)?";
  let hasVerifier = 1;
  code accessors = "";
  let extraClassDeclaration = accessors # [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      unsigned first = getOutputMutable().getOperandNumber();
      return {*this, first, (*this)->getNumOperands() - first};
    }
  }];
}

def Hip_QMoEOp : Hip_Operator<"qmoe",
    (ins Index:$tokens, Hip_Tensor:$input, Hip_Tensor:$router_logits, Hip_Optional:$router_weights,
         Hip_Tensor:$fc1_weights, Hip_Optional:$fc1_scales, Hip_Optional:$fc1_zero_points,
         Hip_Optional:$fc1_bias, Hip_Optional:$fc1_global_scales,
         Hip_Tensor:$fc2_weights, Hip_Optional:$fc2_scales, Hip_Optional:$fc2_zero_points,
         Hip_Optional:$fc2_bias, Hip_Optional:$fc2_global_scales,
         Hip_Optional:$fc3_weights, Hip_Optional:$fc3_scales, Hip_Optional:$fc3_zero_points,
         Hip_Optional:$fc3_bias, Hip_Optional:$fc3_global_scales),
    (ins Int64Attr:$experts, Int64Attr:$hidden_size, Int64Attr:$intermediate_size, Int64Attr:$bits,
         OptionalAttr<TypeAttr>:$code_type,
         Int64Attr:$fc1_block_size, Int64Attr:$fc1_zp_elem_size,
         Int64Attr:$fc2_block_size, Int64Attr:$fc2_zp_elem_size,
         OptionalAttr<Int64Attr>:$fc3_block_size, OptionalAttr<Int64Attr>:$fc3_zp_elem_size,
         Int64Attr:$top_k, BoolAttr:$normalize_routing_weights, UnitAttr:$use_sparse_mixer,
         Hip_Activation:$activation,
         F32Attr:$activation_alpha, F32Attr:$activation_beta, F32Attr:$swiglu_limit),
    "$activation"> {
  let summary = "A call to wrap_qmoe";
  let description = [{
    Each FC has its own block size and `zp_elem_size`, which mean what they do in `rt_fc`. Of an
    FC's tensors only the number of elements matters, not the shape. `code_type` is `f4E2M1FN`, or
    `f8E4M3FN`, whose blocks are square; without it the codes are integers.
  }];
  let accessors = [{
    /// FC1, FC2, and FC3 if any part of it is given.
    ::llvm::SmallVector<Fc, 3> getFcs();
  }];
}

def Hip_MatMulNBitsOp : Hip_Operator<"matmul_nbits",
    (ins Index:$rows, Hip_Tensor:$input, Hip_Tensor:$weights, Hip_Tensor:$scales,
         Hip_Optional:$zero_points, Hip_Optional:$bias, Hip_Optional:$block_index),
    (ins Int64Attr:$n, Int64Attr:$k, Int64Attr:$bits, Int64Attr:$block_size,
         Int64Attr:$zp_elem_size)> {
  let summary = "A call to wrap_matmul_nbits";
  let accessors = "Fc getFc();";
}

def Hip_AttentionOp : Hip_Operator<"attention",
    (ins Index:$batch, Index:$length, Index:$past_length, Optional<Index>:$rotary_positions,
         Optional<Index>:$mask_rows, Optional<Index>:$mask_width,
         Hip_Tensor:$query, Hip_Optional:$key, Hip_Optional:$value,
         Hip_Optional:$past_key, Hip_Optional:$past_value,
         Hip_Tensor:$last_positions, Hip_Optional:$total_length,
         Hip_Optional:$cosines, Hip_Optional:$sines, Hip_Optional:$sinks, Hip_Optional:$mask),
    (ins Int64Attr:$heads, Int64Attr:$kv_heads, Int64Attr:$head_size, ZeroByDefault:$rotary_width,
         ZeroByDefault:$window, F32Attr:$scale, F32Attr:$softcap, UnitAttr:$rotary_interleaved,
         UnitAttr:$smooth_softmax, UnitAttr:$keeps_cache),
    "", (ins Hip_Tensor:$present_key, Hip_Tensor:$present_value)> {
  let summary = "A call to rt_op_attention";
  let description = [{
    `keeps_cache` says that each past is an input and each present an output, and that nothing else
    uses them or their sizes. They are then listed in `rt_program.caches`.
  }];
}

def Hip_NormOp : Hip_Operator<"norm",
    (ins Index:$rows, Optional<Index>:$skip_rows, Hip_Tensor:$input, Hip_Optional:$skip,
         Hip_Optional:$bias, Hip_Tensor:$gain, Hip_Optional:$shift),
    (ins Int64Attr:$width, F32Attr:$epsilon, UnitAttr:$centered), "", (ins Hip_Optional:$sum)> {
  let summary = "A call to rt_op_norm";
}

def Hip_MapOp : Hip_Operator<"map", (ins Variadic<Index>:$sizes, Variadic<Hip_Tensor>:$inputs),
    (ins Hip_MapFunction:$function), "$function"> {
  let summary = "A call to rt_op_map";
  let description = "`sizes` has the dynamic dimensions of each input, and then of the output.";
}

def Hip_AxisOp : Hip_Operator<"axis",
    (ins Index:$outer, Index:$length, Index:$inner, Hip_Tensor:$input),
    (ins Hip_AxisFunction:$function), "$function"> {
  let summary = "A call to rt_op_axis";
}

def Hip_GatherOp : Hip_Operator<"gather",
    (ins Index:$outer, Index:$length, Index:$inner, Index:$index_count, Hip_Tensor:$table,
         Hip_Tensor:$indices, Hip_Optional:$scales, Hip_Optional:$zero_points),
    (ins ZeroByDefault:$bits, UnitAttr:$is_signed, ZeroByDefault:$default_zero_point,
         ZeroByDefault:$row_width, ZeroByDefault:$block_size, ZeroByDefault:$zp_pitch)> {
  let summary = "A call to rt_op_gather";
}

def Hip_DenseOp : Hip_Operator<"dense",
    (ins Index:$batch, Index:$rows, Index:$k, Index:$n, Hip_Tensor:$left, Hip_Tensor:$right),
    (ins)> {
  let summary = "A call to rt_op_dense";
}

def Hip_FillOp : Hip_Operator<"fill", (ins Variadic<Index>:$values), (ins)> {
  let summary = "A call to rt_op_fill";
}

def Hip_RequireEqualOp : Op<Hip_Dialect, "require_equal"> {
  let summary = "Ends the run with an error unless two sizes are equal";
  let arguments = (ins Index:$found, Index:$expected, StrAttr:$what);
  let assemblyFormat = "$found `,` $expected `,` $what attr-dict";
}

//===--- Memory -----------------------------------------------------------------------------===//

def Hip_ConstantOp : StoredConstantOp<Hip_Dialect, "constant",
    ConfinedType<Hip_Tensor, [HasStaticShapePred], "statically shaped tensor or memref",
                 "::mlir::ShapedType">,
    (ins OptionalAttr<Hip_LoadKind>:$load, ZeroByDefault:$bits, ZeroByDefault:$n, ZeroByDefault:$k,
         ZeroByDefault:$padded_k, ZeroByDefault:$blocks, OptionalAttr<Int64Attr>:$digest)> {
  let description = [{
    Stored like an `onnx.Constant`. `load` and the sizes after it become an `rt_program_load`. The
    result is then what the loader makes of the stored bytes, and only its size matters. `digest` is
    that of its bytes in the file, by which libruntime notices that they have changed.
  }];
  let assemblyFormat = "$tensor_name (`load` $load^)? attr-dict `:` type($result)";
}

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

def Hip_ViewOp : Op<Hip_Dialect, "view", [Pure, ViewLikeOpInterface]> {
  let summary = "The same elements in another shape, with its dynamic dimensions";
  let arguments = (ins Hip_Tensor:$source, Variadic<Index>:$sizes);
  let results = (outs Hip_Tensor:$result);
  let assemblyFormat = "$source `(` $sizes `)` attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = "::mlir::Value getViewSource() { return getSource(); }";
}

def Hip_CopyOp : Op<Hip_Dialect, "copy", [AllTypesMatch<["source", "target"]>]> {
  let summary = "A copy on the device";
  let arguments = (ins Hip_Buffer:$source, Hip_Buffer:$target, Index:$bytes);
  let assemblyFormat = "$source `to` $target `,` $bytes attr-dict `:` type($source)";
}

#endif
