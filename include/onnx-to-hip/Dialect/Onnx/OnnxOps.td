#ifndef ONNX_TO_HIP_DIALECT_ONNX_ONNXOPS_TD
#define ONNX_TO_HIP_DIALECT_ONNX_ONNXOPS_TD

include "onnx-to-hip/Dialect/Common.td"

def Onnx_Dialect : Dialect {
  let name = "onnx";
  let cppNamespace = "::onnx_to_hip::onnx";
  let summary = "The ONNX operators that we compile, with their schemas' names and defaults";
}

def Onnx_OperatorInterface : OpInterface<"Operator"> {
  let cppNamespace = "::onnx_to_hip::onnx";
  let description = "All that the importer needs to turn a node into this op.";
  let methods = [
    StaticInterfaceMethod<"", "::onnx_to_hip::onnx::Schema", "getSchema">,
    InterfaceMethod<[{
      Checks operands and attributes, and works out the results. It runs for their types, and again
      in the lowering, where the same steps build the arithmetic and checks of dynamic sizes.
    }], "::onnx_to_hip::onnx::Results", "infer", (ins "::onnx_to_hip::onnx::Inference &":$check)>,
    InterfaceMethod<"Builds the calls for a node that runs on the device, once it has been inferred.",
                    "void", "lower", (ins "::onnx_to_hip::BlockLowering &":$block)>,
  ];
}

// Any input of a node can be absent or of any type. It is `infer` that refuses it, so that the
// message can use the schema's names.
def Onnx_Input : Optional<AnyRankedTensor>;
defvar Onnx_Output = AnyRankedTensor;
// An output that a node may name, but that nothing may use.
defvar Onnx_Uncomputed = NoneType;
class Onnx_Int<int default> : DefaultValuedOptionalAttr<Int64Attr, !cast<string>(default)>;
class Onnx_Float<string default> : DefaultValuedOptionalAttr<F32Attr, default>;
class Onnx_String<string default> : DefaultValuedOptionalStrAttr<StrAttr, default>;

class Onnx_Operator<string domain, string type, dag inputs, dag attributes, dag outputs>
    : Op<Onnx_Dialect, type, [Pure, DeclareOpInterfaceMethods<Onnx_OperatorInterface>] #
                             NamedOperands<inputs>.traits> {
  // Older opsets give the operator another meaning.
  int firstOpset = 1;
  int mostInputs = !size(inputs);

  let arguments = !con(inputs, attributes);
  let results = outputs;
  let assemblyFormat = NamedOperands<inputs>.format # " attr-dict `->` type(results)";
  let hasVerifier = 1;
  // The importer needs no typed builders, and they are slow to compile.
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types), "$_state.addTypes(types);">];
  let extraClassDefinition =
      "::llvm::LogicalResult $cppClass::verify() { return verifyOperator(*this); }\n" #
      "Schema $cppClass::getSchema() { return {\"" # domain # "\", " # firstOpset # ", " #
      mostInputs # ", {\"" # !interleave(NamedOperands<outputs>.names, "\", \"") # "\"}}; }";
}

def Onnx_ConstantOp : StoredConstantOp<Onnx_Dialect, "Constant", AnyStaticShapeTensor>;

//===--- Quantized matrices -----------------------------------------------------------------===//

def Onnx_QMoEOp : Onnx_Operator<"com.microsoft", "QMoE",
    (ins Onnx_Input:$input, Onnx_Input:$router_probs,
         Onnx_Input:$fc1_experts_weights, Onnx_Input:$fc1_scales, Onnx_Input:$fc1_experts_bias,
         Onnx_Input:$fc2_experts_weights, Onnx_Input:$fc2_scales, Onnx_Input:$fc2_experts_bias,
         Onnx_Input:$fc3_experts_weights, Onnx_Input:$fc3_scales, Onnx_Input:$fc3_experts_bias,
         Onnx_Input:$fc1_zero_points, Onnx_Input:$fc2_zero_points, Onnx_Input:$fc3_zero_points,
         Onnx_Input:$router_weights,
         Onnx_Input:$fc1_global_scale, Onnx_Input:$fc2_global_scale,
         Onnx_Input:$fc1_act_scale, Onnx_Input:$fc2_act_scale,
         Onnx_Input:$fc1_act_block_scale, Onnx_Input:$fc2_act_block_scale),
    (ins Onnx_Int<1>:$k, Onnx_String<"relu">:$activation_type, Onnx_Int<0>:$swiglu_fusion,
         Onnx_Float<"1.0f">:$activation_alpha, Onnx_Float<"0.0f">:$activation_beta,
         Onnx_Float<"INFINITY">:$swiglu_limit, Onnx_Int<0>:$normalize_routing_weights,
         Onnx_Int<0>:$use_sparse_mixer, Onnx_Int<4>:$expert_weight_bits, Onnx_Int<0>:$block_size,
         Onnx_String<"int">:$quant_type, Onnx_Int<-1>:$weights_prepacked,
         Onnx_Int<0>:$accuracy_level, Onnx_Int<0>:$swiglu_limit_after_activation,
         OptionalAttr<Int64Attr>:$fc1_expert_weight_bits,
         OptionalAttr<Int64Attr>:$fc2_expert_weight_bits,
         OptionalAttr<Int64Attr>:$fc3_expert_weight_bits),
    (outs Onnx_Output:$output)> {
  let summary = "A mixture of quantized experts";
  let extraClassDeclaration = [{
    /// Works out the sizes that no attribute states. Cannot fail on a verified op.
    ::llvm::FailureOr<ExpertMatrices> inferMatrices();

    bool isSwiglu() { return getActivationType() == "swiglu"; }
    bool fusesGateAndUp() { return isSwiglu() && !getFc3ExpertsWeights(); }
    bool mixesSparsely() { return getUseSparseMixer() == 1 && !getRouterWeights(); }
  }];
}

def Onnx_MatMulNBitsOp : Onnx_Operator<"com.microsoft", "MatMulNBits",
    (ins Onnx_Input:$A, Onnx_Input:$B, Onnx_Input:$scales, Onnx_Input:$zero_points,
         Onnx_Input:$g_idx, Onnx_Input:$bias),
    (ins OptionalAttr<Int64Attr>:$K, OptionalAttr<Int64Attr>:$N,
         OptionalAttr<Int64Attr>:$block_size, Onnx_Int<4>:$bits, Onnx_Int<0>:$accuracy_level,
         Onnx_Int<0>:$weight_prepacked),
    (outs Onnx_Output:$Y)> {
  let summary = "A product with one quantized matrix";
  let extraClassDeclaration = [{
    QuantizedMatrix getMatrix();
    StoredOrder getStoredOrder();
  }];
}

//===--- Attention --------------------------------------------------------------------------===//

def Onnx_GroupQueryAttentionOp : Onnx_Operator<"com.microsoft", "GroupQueryAttention",
    (ins Onnx_Input:$query, Onnx_Input:$key, Onnx_Input:$value,
         Onnx_Input:$past_key, Onnx_Input:$past_value,
         Onnx_Input:$seqlens_k, Onnx_Input:$total_sequence_length,
         Onnx_Input:$cos_cache, Onnx_Input:$sin_cache, Onnx_Input:$position_ids,
         Onnx_Input:$attention_bias, Onnx_Input:$head_sink,
         Onnx_Input:$k_scale, Onnx_Input:$v_scale,
         Onnx_Input:$q_norm_weight, Onnx_Input:$k_norm_weight, Onnx_Input:$query_seqlens),
    (ins Onnx_Int<0>:$num_heads, Onnx_Int<0>:$kv_num_heads, Onnx_Float<"0.0f">:$scale,
         Onnx_Float<"0.0f">:$softcap, Onnx_Int<-1>:$local_window_size, Onnx_Int<0>:$do_rotary,
         Onnx_Int<0>:$rotary_interleaved, Onnx_Int<-1>:$smooth_softmax, Onnx_Int<1>:$causal,
         Onnx_Int<0>:$sliding_window_cache, Onnx_Int<0>:$qk_output,
         Onnx_String<"NONE">:$k_quant_type, Onnx_String<"NONE">:$v_quant_type,
         Onnx_Int<0>:$kv_cache_bit_width, OptionalAttr<F32Attr>:$qk_norm_epsilon,
         OptionalAttr<F32Attr>:$q_norm_epsilon, OptionalAttr<F32Attr>:$k_norm_epsilon),
    (outs Onnx_Output:$output, Onnx_Output:$present_key, Onnx_Output:$present_value,
          Onnx_Uncomputed:$output_qk)> {
  let extraClassDeclaration = [{
    /// A packed query also holds the keys and values.
    int64_t getHeadsInQuery() { return getNumHeads() + (getKey() ? 0 : 2 * getKvNumHeads()); }
    /// Dynamic if no operand tells it, which the verifier refuses.
    int64_t getHeadSize();
  }];
}

//===--- Normalization ----------------------------------------------------------------------===//

class Onnx_Norm<string type, dag inputs, dag outputs>
    : Onnx_Operator<"", type, inputs,
                    (ins Onnx_Int<-1>:$axis, Onnx_Float<"1e-5f">:$epsilon, Onnx_Int<1>:$stash_type),
                    !con((outs Onnx_Output:$Y), outputs)>;

def Onnx_LayerNormalizationOp : Onnx_Norm<"LayerNormalization",
    (ins Onnx_Input:$X, Onnx_Input:$Scale, Onnx_Input:$B),
    (outs Onnx_Uncomputed:$Mean, Onnx_Uncomputed:$InvStdDev)>;
def Onnx_RMSNormalizationOp : Onnx_Norm<"RMSNormalization",
    (ins Onnx_Input:$X, Onnx_Input:$scale), (outs)>;
def Onnx_SimplifiedLayerNormalizationOp : Onnx_Norm<"SimplifiedLayerNormalization",
    (ins Onnx_Input:$X, Onnx_Input:$scale), (outs Onnx_Uncomputed:$inv_std_var)>;

class Onnx_SkipNorm<string type, dag optionalInputs>
    : Onnx_Operator<"com.microsoft", type,
        !con((ins Onnx_Input:$input, Onnx_Input:$skip, Onnx_Input:$gamma), optionalInputs),
        (ins Onnx_Float<"1e-12f">:$epsilon),
        (outs Onnx_Output:$output, Onnx_Uncomputed:$mean, Onnx_Uncomputed:$inv_std_var,
              Onnx_Output:$input_skip_bias_sum)>;

def Onnx_SkipLayerNormalizationOp
    : Onnx_SkipNorm<"SkipLayerNormalization", (ins Onnx_Input:$beta, Onnx_Input:$bias)>;
def Onnx_SkipSimplifiedLayerNormalizationOp
    : Onnx_SkipNorm<"SkipSimplifiedLayerNormalization", (ins Onnx_Input:$bias)>;

//===--- Arithmetic -------------------------------------------------------------------------===//

foreach function = !filter(row, Functions, !not(row.hasOwnSchema)) in
def Onnx_#function.type#Op : Onnx_Operator<"", function.type,
    !if(!eq(function.inputs, 1), (ins Onnx_Input:$X), (ins Onnx_Input:$A, Onnx_Input:$B)), (ins),
    (outs Onnx_Output:$Y)>;

def Onnx_GatedAddOp : Onnx_Operator<"com.microsoft", "GatedAdd",
    (ins Onnx_Input:$X, Onnx_Input:$Y, Onnx_Input:$gate, Onnx_Input:$gate_weight), (ins),
    (outs Onnx_Output:$output)>;

def Onnx_CastOp : Onnx_Operator<"", "Cast", (ins Onnx_Input:$input),
    (ins Onnx_Int<0>:$to, Onnx_Int<1>:$saturate, Onnx_String<"up">:$round_mode),
    (outs Onnx_Output:$output)> {
  let hasFolder = 1;
}

def Onnx_MatMulOp : Onnx_Operator<"", "MatMul", (ins Onnx_Input:$A, Onnx_Input:$B), (ins),
    (outs Onnx_Output:$Y)>;

def Onnx_SoftmaxOp : Onnx_Operator<"", "Softmax", (ins Onnx_Input:$input),
    (ins Onnx_Int<-1>:$axis), (outs Onnx_Output:$output)> {
  let firstOpset = 13;
}

def Onnx_ReduceSumOp : Onnx_Operator<"", "ReduceSum", (ins Onnx_Input:$data, Onnx_Input:$axes),
    (ins Onnx_Int<1>:$keepdims, Onnx_Int<0>:$noop_with_empty_axes), (outs Onnx_Output:$reduced)> {
  let firstOpset = 13;
  let extraClassDeclaration = [{
    /// For each axis, whether it is summed. The op must be verified.
    ::llvm::SmallVector<bool> getSummedAxes(Sizes &sizes);
  }];
}

//===--- Shapes and indexing ----------------------------------------------------------------===//

def Onnx_GatherOp : Onnx_Operator<"", "Gather", (ins Onnx_Input:$data, Onnx_Input:$indices),
    (ins Onnx_Int<0>:$axis), (outs Onnx_Output:$output)>;

def Onnx_GatherBlockQuantizedOp : Onnx_Operator<"com.microsoft", "GatherBlockQuantized",
    (ins Onnx_Input:$data, Onnx_Input:$indices, Onnx_Input:$scales, Onnx_Input:$zero_points),
    (ins Onnx_Int<0>:$gather_axis, Onnx_Int<1>:$quantize_axis, Onnx_Int<128>:$block_size,
         Onnx_Int<4>:$bits),
    (outs Onnx_Output:$output)> {
  let extraClassDeclaration = [{
    /// Above 1 where a uint8 packs several.
    int64_t getCodesPerElement();
  }];
}

def Onnx_TransposeOp : Onnx_Operator<"", "Transpose", (ins Onnx_Input:$data),
    (ins OptionalAttr<DenseI64ArrayAttr>:$perm), (outs Onnx_Output:$transposed)>;

def Onnx_ShapeOp : Onnx_Operator<"", "Shape", (ins Onnx_Input:$data),
    (ins Onnx_Int<0>:$start, OptionalAttr<Int64Attr>:$end), (outs Onnx_Output:$shape)>;

def Onnx_ConcatOp : Onnx_Operator<"", "Concat", (ins Variadic<AnyRankedTensor>:$inputs),
    (ins Onnx_Int<0>:$axis), (outs Onnx_Output:$concat_result)> {
  let mostInputs = 1024;
}

def Onnx_IdentityOp : Onnx_Operator<"", "Identity", (ins Onnx_Input:$input), (ins),
    (outs Onnx_Output:$output)> {
  let hasFolder = 1;
}

def Onnx_ReshapeOp : Onnx_Operator<"", "Reshape", (ins Onnx_Input:$data, Onnx_Input:$shape),
    (ins Onnx_Int<0>:$allowzero), (outs Onnx_Output:$reshaped)>;

let firstOpset = 13 in {
def Onnx_SqueezeOp : Onnx_Operator<"", "Squeeze", (ins Onnx_Input:$data, Onnx_Input:$axes), (ins),
    (outs Onnx_Output:$squeezed)>;
def Onnx_UnsqueezeOp : Onnx_Operator<"", "Unsqueeze", (ins Onnx_Input:$data, Onnx_Input:$axes),
    (ins), (outs Onnx_Output:$expanded)>;
}

#endif
