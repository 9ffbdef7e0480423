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
    StaticInterfaceMethod<"The operator's domain and its counts of inputs and outputs.",
                          "::onnx_to_hip::onnx::Schema", "getSchema">,
    InterfaceMethod<"Checks operands and attributes, and reports the first thing that is wrong.",
                    "::llvm::FailureOr<::llvm::SmallVector<::mlir::Type>>", "inferResultTypes">,
  ];
}

// Any input of a node can be absent or of any type. It is inferResultTypes that refuses it, so that
// the message can use the schema's names.
def Onnx_Input : Optional<AnyRankedTensor>;
class Onnx_Int<int default> : DefaultValuedOptionalAttr<Int64Attr, !cast<string>(default)>;
class Onnx_Float<string default> : DefaultValuedOptionalAttr<F32Attr, default>;
class Onnx_String<string default> : DefaultValuedOptionalStrAttr<StrAttr, default>;

class Onnx_Operator<string domain, string type, dag inputs, dag attributes, dag outputs>
    : Op<Onnx_Dialect, type,
         [Pure, AttrSizedOperandSegments, DeclareOpInterfaceMethods<Onnx_OperatorInterface>]> {
  let arguments = !con(inputs, attributes);
  let results = outputs;
  let assemblyFormat = NamedOperands<inputs>.format # " attr-dict `->` type(results)";
  let hasVerifier = 1;
  let extraClassDefinition =
      "::llvm::LogicalResult $cppClass::verify() { return verifyOperator(*this); }\n" #
      "Schema $cppClass::getSchema() { return {\"" # domain # "\", " # !size(inputs) # ", " #
      !size(outputs) # "}; }";
}

def Onnx_ConstantOp : StoredConstantOp<Onnx_Dialect, "Constant", AnyStaticShapeTensor>;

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
         Onnx_String<"int">:$quant_type, Onnx_Int<-1>:$weights_prepacked),
    (outs AnyRankedTensor:$output)> {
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
    (outs AnyRankedTensor:$Y)> {
  let summary = "A product with one quantized matrix";
  let extraClassDeclaration = [{
    QuantizedMatrix getMatrix();
    StoredOrder getStoredOrder();
  }];
}

#endif
