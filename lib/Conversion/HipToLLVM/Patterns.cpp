#include "Lowering.h"

#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"
#include "onnx-to-hip/program_ops.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Transforms/DialectConversion.h"

using namespace mlir;

namespace onnx_to_hip {
namespace {

/// Lowers one op. Each `lower` returns the values that replace its results.
class OpLowering : ProgramBuilder {
public:
  OpLowering(ConversionPatternRewriter &rewriter, Location loc, ProgramState &state)
      : ProgramBuilder(rewriter, loc, state), rewriter(rewriter), state(state) {}

  SmallVector<Value> lower(hip::QMoEOp op, hip::QMoEOpAdaptor in) {
    CStruct args = operatorArgs<rt_qmoe_args>(op);
    args.set(RT_FIELD(rt_qmoe_args, input), in.getInput())
        .set(RT_FIELD(rt_qmoe_args, tokens), in.getTokens())
        .set(RT_FIELD(rt_qmoe_args, experts), op.getExperts())
        .set(RT_FIELD(rt_qmoe_args, top_k), op.getTopK())
        .set(RT_FIELD(rt_qmoe_args, router_logits), in.getRouterLogits())
        .set(RT_FIELD(rt_qmoe_args, router_type), runtimeTypeOf(op.getRouterLogits()))
        .set(RT_FIELD(rt_qmoe_args, router_weights), address(op.getRouterWeights()))
        .set(RT_FIELD(rt_qmoe_args, router_weights_type), runtimeTypeOf(op.getRouterWeights()))
        .set(RT_FIELD(rt_qmoe_args, use_sparse_mixer), op.getUseSparseMixer())
        .set(RT_FIELD(rt_qmoe_args, normalize_routing_weights), op.getNormalizeRoutingWeights())
        .set(RT_FIELD(rt_qmoe_args, activation), static_cast<int64_t>(op.getActivation()))
        .set(RT_FIELD(rt_qmoe_args, activation_alpha), nonzero(op.getActivationAlpha()))
        .set(RT_FIELD(rt_qmoe_args, activation_beta), real(op.getActivationBeta()))
        .set(RT_FIELD(rt_qmoe_args, swiglu_limit), nonzero(op.getSwigluLimit()));
    const Field fields[] = {RT_FIELD(rt_qmoe_args, fc1), RT_FIELD(rt_qmoe_args, fc2),
                            RT_FIELD(rt_qmoe_args, fc3)};
    for (auto [field, fc] : llvm::zip(fields, op.getFcs())) args.set(field, describe(fc));
    callOperator("wrap_qmoe", args);
    return {};
  }

  SmallVector<Value> lower(hip::MatMulNBitsOp op, hip::MatMulNBitsOpAdaptor in) {
    CStruct args = operatorArgs<rt_matmul_nbits_args>(op);
    args.set(RT_FIELD(rt_matmul_nbits_args, input), in.getInput())
        .set(RT_FIELD(rt_matmul_nbits_args, rows), in.getRows())
        .set(RT_FIELD(rt_matmul_nbits_args, fc), describe(op.getFc()));
    callOperator("wrap_matmul_nbits", args);
    return {};
  }

  SmallVector<Value> lower(hip::AttentionOp op, hip::AttentionOpAdaptor) {
    CStruct args = operatorArgs<rt_attention_args>(op);
    args.set(RT_FIELD(rt_attention_args, batch), size(op.getBatch()))
        .set(RT_FIELD(rt_attention_args, length), size(op.getLength()))
        .set(RT_FIELD(rt_attention_args, past_length), size(op.getPastLength()))
        .set(RT_FIELD(rt_attention_args, heads), op.getHeads())
        .set(RT_FIELD(rt_attention_args, kv_heads), op.getKvHeads())
        .set(RT_FIELD(rt_attention_args, head_size), op.getHeadSize())
        .set(RT_FIELD(rt_attention_args, query), address(op.getQuery()))
        .set(RT_FIELD(rt_attention_args, key), address(op.getKey()))
        .set(RT_FIELD(rt_attention_args, value), address(op.getValue()))
        .set(RT_FIELD(rt_attention_args, past_key), address(op.getPastKey()))
        .set(RT_FIELD(rt_attention_args, past_value), address(op.getPastValue()))
        .set(RT_FIELD(rt_attention_args, present_key), address(op.getPresentKey()))
        .set(RT_FIELD(rt_attention_args, present_value), address(op.getPresentValue()))
        .set(RT_FIELD(rt_attention_args, last_positions), address(op.getLastPositions()))
        .set(RT_FIELD(rt_attention_args, total_length), address(op.getTotalLength()))
        .set(RT_FIELD(rt_attention_args, cosines), address(op.getCosines()))
        .set(RT_FIELD(rt_attention_args, sines), address(op.getSines()))
        .set(RT_FIELD(rt_attention_args, rotary_positions), size(op.getRotaryPositions()))
        .set(RT_FIELD(rt_attention_args, rotary_width), op.getRotaryWidth())
        .set(RT_FIELD(rt_attention_args, sinks), address(op.getSinks()))
        .set(RT_FIELD(rt_attention_args, window), op.getWindow())
        .set(RT_FIELD(rt_attention_args, scale), nonzero(op.getScale()))
        .set(RT_FIELD(rt_attention_args, softcap), real(op.getSoftcap()))
        .set(RT_FIELD(rt_attention_args, rotary_interleaved), op.getRotaryInterleaved())
        .set(RT_FIELD(rt_attention_args, smooth_softmax), op.getSmoothSoftmax())
        .set(RT_FIELD(rt_attention_args, mask), address(op.getMask()))
        .set(RT_FIELD(rt_attention_args, mask_rows), size(op.getMaskRows()))
        .set(RT_FIELD(rt_attention_args, mask_width), size(op.getMaskWidth()))
        .set(RT_FIELD(rt_attention_args, mask_type), runtimeTypeOf(op.getMask()));
    callOperator("rt_op_attention", args);
    return {};
  }

  SmallVector<Value> lower(hip::NormOp op, hip::NormOpAdaptor) {
    CStruct args = operatorArgs<rt_norm_args>(op);
    args.set(RT_FIELD(rt_norm_args, rows), size(op.getRows()))
        .set(RT_FIELD(rt_norm_args, width), op.getWidth())
        .set(RT_FIELD(rt_norm_args, skip_rows), size(op.getSkipRows()))
        .set(RT_FIELD(rt_norm_args, input), address(op.getInput()))
        .set(RT_FIELD(rt_norm_args, skip), address(op.getSkip()))
        .set(RT_FIELD(rt_norm_args, bias), address(op.getBias()))
        .set(RT_FIELD(rt_norm_args, gain), address(op.getGain()))
        .set(RT_FIELD(rt_norm_args, shift), address(op.getShift()))
        .set(RT_FIELD(rt_norm_args, sum), address(op.getSum()))
        .set(RT_FIELD(rt_norm_args, gain_type), runtimeTypeOf(op.getGain()))
        .set(RT_FIELD(rt_norm_args, centered), op.getCentered())
        .set(RT_FIELD(rt_norm_args, epsilon), real(op.getEpsilon()));
    callOperator("rt_op_norm", args);
    return {};
  }

  SmallVector<Value> lower(hip::MapOp op, hip::MapOpAdaptor in) {
    int64_t rank = op.getOutput().getType().getRank();
    ValueRange sizes = in.getSizes();
    auto nextShape = [&](Value memref) {
      ShapedType type = shapedType(memref);
      SmallVector<int64_t> padded(rank - type.getRank(), 1);
      llvm::append_range(padded, type.getShape());
      Value result = shape(padded, sizes);
      sizes = sizes.drop_front(type.getNumDynamicDims());
      return result;
    };
    CStruct args = commonArgs<rt_map_args>(op);
    for (auto [index, input] : llvm::enumerate(op.getInputs()))
      args.set(RT_FIELD(rt_map_args, inputs).element(index, sizeof(void *)), address(input))
          .set(RT_FIELD(rt_map_args, input_shapes).element(index, sizeof(void *)),
               nextShape(input));
    args.set(RT_FIELD(rt_map_args, function), static_cast<int64_t>(op.getFunction()))
        .set(RT_FIELD(rt_map_args, input_type), runtimeTypeOf(op.getInputs().front()))
        .set(RT_FIELD(rt_map_args, output_type), runtimeTypeOf(op.getOutput()))
        .set(RT_FIELD(rt_map_args, rank), rank)
        .set(RT_FIELD(rt_map_args, output_shape), nextShape(op.getOutput()));
    callOperator("rt_op_map", args);
    return {};
  }

  SmallVector<Value> lower(hip::AxisOp op, hip::AxisOpAdaptor) {
    CStruct args = operatorArgs<rt_axis_args>(op);
    args.set(RT_FIELD(rt_axis_args, function), static_cast<int64_t>(op.getFunction()))
        .set(RT_FIELD(rt_axis_args, outer), size(op.getOuter()))
        .set(RT_FIELD(rt_axis_args, length), size(op.getLength()))
        .set(RT_FIELD(rt_axis_args, inner), size(op.getInner()))
        .set(RT_FIELD(rt_axis_args, input), address(op.getInput()));
    callOperator("rt_op_axis", args);
    return {};
  }

  SmallVector<Value> lower(hip::GatherOp op, hip::GatherOpAdaptor) {
    CStruct args = operatorArgs<rt_gather_args>(op);
    args.set(RT_FIELD(rt_gather_args, outer), size(op.getOuter()))
        .set(RT_FIELD(rt_gather_args, length), size(op.getLength()))
        .set(RT_FIELD(rt_gather_args, inner), size(op.getInner()))
        .set(RT_FIELD(rt_gather_args, index_count), size(op.getIndexCount()))
        .set(RT_FIELD(rt_gather_args, table), address(op.getTable()))
        .set(RT_FIELD(rt_gather_args, indices), address(op.getIndices()))
        .set(RT_FIELD(rt_gather_args, index_type), runtimeTypeOf(op.getIndices()))
        .set(RT_FIELD(rt_gather_args, bits), op.getBits())
        .set(RT_FIELD(rt_gather_args, is_signed), op.getIsSigned())
        .set(RT_FIELD(rt_gather_args, default_zero_point), op.getDefaultZeroPoint())
        .set(RT_FIELD(rt_gather_args, row_width), op.getRowWidth())
        .set(RT_FIELD(rt_gather_args, block_size), op.getBlockSize())
        .set(RT_FIELD(rt_gather_args, zp_pitch), op.getZpPitch())
        .set(RT_FIELD(rt_gather_args, scales), address(op.getScales()))
        .set(RT_FIELD(rt_gather_args, zero_points), address(op.getZeroPoints()));
    callOperator("rt_op_gather", args);
    return {};
  }

  SmallVector<Value> lower(hip::DenseOp op, hip::DenseOpAdaptor) {
    CStruct args = operatorArgs<rt_dense_args>(op);
    args.set(RT_FIELD(rt_dense_args, batch), size(op.getBatch()))
        .set(RT_FIELD(rt_dense_args, rows), size(op.getRows()))
        .set(RT_FIELD(rt_dense_args, k), size(op.getK()))
        .set(RT_FIELD(rt_dense_args, n), size(op.getN()))
        .set(RT_FIELD(rt_dense_args, left), address(op.getLeft()))
        .set(RT_FIELD(rt_dense_args, right), address(op.getRight()));
    callOperator("rt_op_dense", args);
    return {};
  }

  SmallVector<Value> lower(hip::FillOp op, hip::FillOpAdaptor in) {
    SmallVector<Value> values = in.getValues();
    CStruct args = operatorArgs<rt_fill_args>(op);
    args.set(RT_FIELD(rt_fill_args, count), static_cast<int64_t>(values.size()))
        .set(RT_FIELD(rt_fill_args, values), onStack(array(rewriter.getI64Type(), values)));
    callOperator("rt_op_fill", args);
    return {};
  }

  SmallVector<Value> lower(hip::ViewOp, hip::ViewOpAdaptor in) { return {in.getSource()}; }

  SmallVector<Value> lower(hip::RequireEqualOp op, hip::RequireEqualOpAdaptor in) {
    call("rt_frame_require_equal",
         {frame(), string(op.getWhat()), in.getFound(), in.getExpected()});
    return {};
  }

  SmallVector<Value> lower(hip::CopyOp, hip::CopyOpAdaptor in) {
    call("rt_frame_copy", {frame(), in.getTarget(), in.getSource(), in.getBytes()});
    return {};
  }

  SmallVector<Value> lower(hip::ConstantOp op, hip::ConstantOpAdaptor) {
    Value constants = load(pointerType(), frame(), offsetof(rt_frame, constants));
    return {load(pointerType(), constants, state.constantIndices.at(op) * sizeof(void *))};
  }

  SmallVector<Value> lower(hip::InputOp op, hip::InputOpAdaptor) {
    Value inputs = load(pointerType(), frame(), offsetof(rt_frame, inputs));
    size_t tensor = op.getIndex() * sizeof(rt_tensor);
    SmallVector<Value> results{load(pointerType(), inputs, tensor + offsetof(rt_tensor, data))};
    for (auto [axis, size] : llvm::enumerate(shapedType(op.getMemref()).getShape()))
      if (ShapedType::isDynamic(size))
        results.push_back(load(rewriter.getI64Type(), inputs,
                               tensor + offsetof(rt_tensor, shape) + axis * sizeof(int64_t)));
    return results;
  }

  SmallVector<Value> lower(hip::OutputOp op, hip::OutputOpAdaptor in) {
    return {callForMemory("rt_frame_output", {frame(), int32(op.getIndex()),
                                              shape(op.getType().getShape(), in.getSizes())})};
  }

  SmallVector<Value> lower(hip::BufferOp op, hip::BufferOpAdaptor in) {
    return {
        callForMemory("rt_frame_buffer", {frame(), int32(op.getIndex()), int32(runtimeTypeOf(op)),
                                          int32(op.getType().getRank()),
                                          shape(op.getType().getShape(), in.getSizes())})};
  }

private:
  Value int32(int64_t value) { return integer(value, sizeof(int32_t)); }

  /// For a field in which libruntime takes 0 for its default. The least number acts as a true 0.
  Value nonzero(const APFloat &value) {
    return real(value.isZero() ? APFloat::getSmallestNormalized(value.getSemantics()) : value);
  }

  Value address(Value memref) { return memref ? rewriter.getRemappedValue(memref) : null(); }

  Value size(Value index) {
    return index ? rewriter.getRemappedValue(index) : integer(0, sizeof(int64_t));
  }

  /// The members that every operator's argument struct has.
  template <typename Args, typename Op>
  CStruct commonArgs(Op op) {
    return CStruct(*this, sizeof(Args))
        .set(RT_FIELD(Args, struct_size), sizeof(Args))
        .set(RT_FIELD(Args, name), string(nodeName(op)))
        .set(RT_FIELD(Args, output), address(op.getOutput()));
  }

  template <typename Args, typename Op>
  CStruct operatorArgs(Op op) {
    return commonArgs<Args>(op).set(RT_FIELD(Args, type), runtimeTypeOf(op.getOutput()));
  }

  void callOperator(StringRef function, CStruct &args) {
    call(function,
         {load(pointerType(), frame(), offsetof(rt_frame, context)), onStack(args.build())});
  }

  /// Calls a function that returns memory through one more, last argument.
  Value callForMemory(StringRef function, SmallVector<Value> arguments) {
    arguments.push_back(stackSlot(pointerType()));
    call(function, arguments);
    return load(pointerType(), arguments.back(), 0);
  }

  Value shape(ArrayRef<int64_t> dimensions, ValueRange dynamicSizes) {
    auto next = dynamicSizes.begin();
    SmallVector<Value> sizes;
    for (int64_t size : dimensions)
      sizes.push_back(ShapedType::isDynamic(size) ? *next++ : integer(size, sizeof size));
    return onStack(array(rewriter.getI64Type(), sizes));
  }

  /// The address of an rt_fc.
  Value describe(const hip::Fc &fc) {
    CStruct result(*this, sizeof(rt_fc));
    auto setSpan = [&](Field span, Value memref, int64_t mostBytes = INT64_MAX) {
      int64_t bytes = memref ? staticBytes(shapedType(memref)).value_or(0) : 0;
      result.set(RT_FIELD(rt_span, data).within(span), address(memref))
          .set(RT_FIELD(rt_span, bytes).within(span), std::min(bytes, mostBytes));
    };
    result.set(RT_FIELD(rt_fc, struct_size), sizeof(rt_fc))
        .set(RT_FIELD(rt_fc, bits), fc.matrix.bits)
        .set(RT_FIELD(rt_fc, n), fc.matrix.n)
        .set(RT_FIELD(rt_fc, k), fc.matrix.k)
        .set(RT_FIELD(rt_fc, block_size), fc.matrix.blockSize)
        .set(RT_FIELD(rt_fc, scale_type), runtimeTypeOf(fc.scales))
        .set(RT_FIELD(rt_fc, bias_type), runtimeTypeOf(fc.bias))
        .set(RT_FIELD(rt_fc, zp_type), runtimeTypeOf(fc.zeroPoints))
        .set(RT_FIELD(rt_fc, zp_elem_size), fc.zpElemSize)
        .set(RT_FIELD(rt_fc, code_type), fc.matrix.codeType)
        .set(RT_FIELD(rt_fc, square_blocks), fc.matrix.hasSquareBlocks());
    setSpan(RT_FIELD(rt_fc, weights), fc.weights);
    setSpan(RT_FIELD(rt_fc, scales), fc.scales);
    setSpan(RT_FIELD(rt_fc, zero_points), fc.zeroPoints);
    setSpan(RT_FIELD(rt_fc, bias), fc.bias);
    setSpan(RT_FIELD(rt_fc, global_scales), fc.globalScales);
    setSpan(RT_FIELD(rt_fc, block_index), fc.blockIndex, fc.matrix.k * sizeof(int32_t));
    return onStack(result.build());
  }

  ConversionPatternRewriter &rewriter;
  ProgramState &state;
};

template <typename Op>
class LowerHipOp final : public OpConversionPattern<Op> {
public:
  LowerHipOp(const TypeConverter &converter, MLIRContext *context, ProgramState &state)
      : OpConversionPattern<Op>(converter, context), state(state) {}

  LogicalResult matchAndRewrite(Op op, typename Op::Adaptor in,
                                ConversionPatternRewriter &rewriter) const override {
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
      return rewriter.notifyMatchFailure(op, "not bufferized");
    rewriter.replaceOp(op, OpLowering(rewriter, op.getLoc(), state).lower(op, in));
    return success();
  }

private:
  ProgramState &state;
};

struct LowerFunction final : OpConversionPattern<func::FuncOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(func::FuncOp op, OpAdaptor,
                                ConversionPatternRewriter &rewriter) const override {
    auto type = LLVM::LLVMFunctionType::get(rewriter.getI32Type(),
                                            {rewriter.getType<LLVM::LLVMPointerType>()});
    auto run = LLVM::LLVMFuncOp::create(rewriter, op.getLoc(), kRunFunction, type,
                                        LLVM::Linkage::Internal);
    rewriter.mergeBlocks(&op.front(), run.addEntryBlock(rewriter));
    rewriter.eraseOp(op);
    return success();
  }
};

struct LowerReturn final : OpConversionPattern<func::ReturnOp> {
  using Base::Base;
  LogicalResult matchAndRewrite(func::ReturnOp op, OpAdaptor,
                                ConversionPatternRewriter &rewriter) const override {
    Value ok = LLVM::ConstantOp::create(rewriter, op.getLoc(), rewriter.getI32Type(), RT_OK);
    rewriter.replaceOpWithNewOp<LLVM::ReturnOp>(op, ok);
    return success();
  }
};

template <typename... Ops>
void addHipPatterns(const TypeConverter &converter, RewritePatternSet &patterns,
                    ProgramState &state) {
  patterns.add<LowerHipOp<Ops>...>(converter, patterns.getContext(), state);
}

} // namespace

void populateHipToLLVMPatterns(const TypeConverter &converter, RewritePatternSet &patterns,
                               ProgramState &state) {
  patterns.add<LowerFunction, LowerReturn>(converter, patterns.getContext());
  addHipPatterns<
#define GET_OP_LIST
#include "onnx-to-hip/Dialect/Hip/HipOps.cpp.inc"
      >(converter, patterns, state);
}

} // namespace onnx_to_hip
