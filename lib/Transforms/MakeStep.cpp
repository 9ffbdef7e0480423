// A decoder's step is its one-token call, with every packed token as a batch entry of its own. So
// only the layers that look back have to change: they learn which tokens belong together.
#include "StepRows.h"
#include "TokenMixing.h"

#include "Dialect/Onnx/Inference.h"
#include "onnx-to-hip/Conversion/Decoders.h"
#include "onnx-to-hip/Conversion/Passes.h"
#include "onnx-to-hip/Dialect/Hip/HipOps.h"
#include "onnx-to-hip/Dialect/Tensors.h"
#include "onnx-to-hip/limits.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

#include <map>

using namespace mlir;

namespace onnx_to_hip {

#define GEN_PASS_DEF_MAKESTEP
#include "onnx-to-hip/Passes.h.inc"

namespace {

using hip::StepRole;
constexpr int64_t kAny = ShapedType::kDynamic;

Value behindCastsAndViews(Value tensor) {
  for (;;) {
    auto map = tensor.getDefiningOp<hip::MapOp>();
    if (map && map.getFunction() == hip::MapFunction::Cast && !map.getThen())
      tensor = map.getInputs().front();
    else if (auto view = tensor.getDefiningOp<hip::ViewOp>())
      tensor = view.getSource();
    else
      return tensor;
  }
}

bool holdsOnly(Value tensor, int64_t number) {
  tensor = behindCastsAndViews(tensor);
  if (auto fill = tensor.getDefiningOp<hip::FillOp>())
    return fill.getValues().size() == 1 && getConstantIntValue(fill.getValues().front()) == number;
  auto constant = tensor.getDefiningOp<hip::ConstantOp>();
  auto values = constant && constant.getValueAttr() ? onnx::smallValues(constant.getValueAttr())
                                                    : std::nullopt;
  return values && values->size() == 1 && values->front() == static_cast<double>(number);
}

/// Whether they are the sums of the mask's rows, less one.
bool areLastPositions(Value positions, Value mask) {
  auto map = positions ? behindCastsAndViews(positions).getDefiningOp<hip::MapOp>() : nullptr;
  if (!map || map.getThen()) return false;
  bool subtracts = map.getFunction() == hip::MapFunction::Sub;
  if (!subtracts && map.getFunction() != hip::MapFunction::Add) return false;
  auto sum = behindCastsAndViews(map.getInputs()[0]).getDefiningOp<hip::AxisOp>();
  return sum && sum.getFunction() == hip::AxisFunction::Sum &&
         behindCastsAndViews(sum.getInput()) == mask &&
         holdsOnly(map.getInputs()[1], subtracts ? 1 : -1);
}

class StepMaker {
public:
  explicit StepMaker(func::FuncOp step)
      : step(step), body(step.front()), builder(OpBuilder::atBlockBegin(&body)),
        oldInputs(step.getNumArguments()), isPaged(isPagedExport(step)),
        mask(inputNamed(step, "attention_mask")) {}

  /// Gives the reason if it cannot.
  std::string make() {
    Value ids = inputNamed(step, "input_ids"), positions = inputNamed(step, "position_ids"),
          chosenRows = isPaged ? inputNamed(step, "logits_indices") : nullptr;
    if (!isPaged && (!hasDynamicBatch(ids) || (positions && !hasDynamicBatch(positions))))
      return "its batch size is fixed";
    if (Operation *op = isPaged ? nullptr : findLookAlongSequence(lastCarrier(), {ids, positions}))
      return "'" + nodeName(op).str() + "' combines a sequence's tokens";
    outputs.push_back(outputNamed(step, "logits"));
    int64_t mostPositions = findMostPositions(positions);

    Value packedIds = addInput(tensorName(ids), StepRole::Tokens, kAny, ids);
    tokens = dimension(packedIds, 0);
    replaceFeed(ids, packedIds);
    if (positions) {
      ArrayRef<int64_t> streams = shapedType(positions).getShape().drop_back(isPaged ? 1 : 2);
      replaceFeed(positions, addInput(tensorName(positions), StepRole::Positions,
                                      {streams.empty() ? 1 : streams.front(), kAny}, positions));
    }
    starts = addInput("starts", StepRole::Starts, kAny);
    pastLengths = addInput("past_lengths", StepRole::PastLengths, kAny);
    batch = dimension(pastLengths, 0);
    rows = addInput("rows", StepRole::Rows, kAny);
    if (chosenRows && chosenRows.getType() != rows.getType())
      return "its input 'logits_indices' is no int32 [rows]";
    if (chosenRows) chosenRows.replaceAllUsesWith(rows);

    if (std::string reason = packCarriers(); !reason.empty()) return reason;
    if (std::string reason = dropOldInputs(); !reason.empty()) return reason;
    if (Operation *op = findMixedTokens(body, tokens, rows))
      return "'" + nodeName(op).str() + "' combines the batch's entries";
    if (!chosenRows && failed(keepOnlyRows(lastCarrier(), tokens, rows)))
      return "its logits are not one row for each token";
    simplify(step);
    step->setAttr(hip::kStepAttr, builder.getI64IntegerAttr(mostPositions));
    return "";
  }

private:
  static bool hasDynamicBatch(Value feed) {
    return shapedType(feed).isDynamicDim(shapedType(feed).getRank() - 2);
  }

  Value index(int64_t value) {
    return arith::ConstantIndexOp::create(builder, step.getLoc(), value);
  }
  Value dimension(Value input, int64_t axis) {
    return tensor::DimOp::create(builder, step.getLoc(), input, axis);
  }

  Value addInput(StringRef name, StepRole role, ArrayRef<int64_t> shape, Value typedLike = nullptr,
                 int64_t window = 0) {
    return addInput(name, role, shape,
                    typedLike ? shapedType(typedLike).getElementType() : builder.getI32Type(),
                    window);
  }

  Value addInput(StringRef name, StepRole role, ArrayRef<int64_t> shape, Type element,
                 int64_t window) {
    NamedAttrList attributes;
    attributes.set(hip::kRoleAttr, builder.getStringAttr(stringifyEnum(role)));
    if (window) attributes.set(hip::kWindowAttr, builder.getI64IntegerAttr(window));
    std::string own = llvm::formatv("{0}.{1}", newInputs.size(), name);
    attributes.set(kTensorNameAttr, builder.getStringAttr(own));
    newInputs.push_back(attributes.getDictionary(step.getContext()));
    return body.addArgument(RankedTensorType::get(shape, element), step.getLoc());
  }

  /// Its first dynamic dimension becomes the tokens, and a second one 1.
  void replaceFeed(Value feed, Value packed) {
    SmallVector<Value> sizes{tokens};
    if (!isPaged) sizes.push_back(index(1));
    for (Operation *user : llvm::make_early_inc_range(feed.getUsers()))
      if (auto dim = dyn_cast<tensor::DimOp>(user))
        if (std::optional<int64_t> axis = dim.getConstantIndex();
            axis && shapedType(feed).isDynamicDim(*axis))
          dim.replaceAllUsesWith(sizes[shapedType(feed).getDynamicDimIndex(*axis)]);
    feed.replaceAllUsesWith(
        hip::ViewOp::create(builder, step.getLoc(), feed.getType(), packed, sizes));
  }

  /// Of the tables that position_ids index. The runtime finds an attention's own by itself.
  int64_t findMostPositions(Value positions) {
    int64_t most = RT_MAX_SEQUENCE;
    auto isPositions = [&](Value tensor) {
      return tensor && positions && behindCastsAndViews(tensor) == positions;
    };
    for (Operation &op : body) {
      Value size = TypeSwitch<Operation *, Value>(&op)
                       .Case([&](hip::RotaryOp call) {
                         return isPositions(call.getPositions()) ? call.getTableRows() : Value();
                       })
                       .Case([&](hip::GatherOp call) {
                         return isPositions(call.getIndices()) ? call.getLength() : Value();
                       })
                       .Default(Value());
      if (size) most = std::min(most, getConstantIntValue(size).value_or(most));
    }
    return most;
  }

  /// The attention whose keys another reads, or itself.
  static hip::AttentionOp ownerOf(hip::AttentionOp op) {
    if (op->hasAttr(hip::kKeepsCacheAttr)) return op;
    if (op.getPresentKey() || !op.getPastKey()) return nullptr;
    auto owner = op.getPastKey().getDefiningOp<hip::AttentionOp>();
    return owner && owner->hasAttr(hip::kKeepsCacheAttr) &&
                   op.getPastKey() == owner->getResult(1) &&
                   op.getPastValue() == owner->getResult(2)
               ? owner
               : nullptr;
  }

  std::string packCarriers() {
    auto refuse = [](Operation *op, StringRef why) {
      return "'" + nodeName(op).str() + "' " + why.str();
    };
    DenseMap<Operation *, int64_t> widest; // A cache keeps what any of its readers sees.
    auto attentions = llvm::to_vector(body.getOps<hip::AttentionOp>());
    for (hip::AttentionOp op : attentions) {
      hip::AttentionOp owner = ownerOf(op);
      if (!owner || op.getLookahead() || op.getScores() || bool(op.getStarts()) != isPaged)
        return refuse(op, "has no cache of its own, looks ahead or gives its scores");
      if (!isPaged && !areLastPositions(op.getLastPositions(), mask))
        return refuse(op, "does not take its positions from the mask's sums");
      widest[owner] =
          std::max<int64_t>(widest[owner], op.getWindow() ? op.getWindow() : RT_MAX_SEQUENCE);
    }
    for (hip::AttentionOp op : attentions) {
      int64_t window = widest[ownerOf(op)];
      page(op, window < RT_MAX_SEQUENCE ? window : 0);
    }
    for (Operation &op : llvm::make_early_inc_range(body)) {
      if (!isa<hip::ConvolutionOp, hip::RecurrenceOp>(op)) continue;
      if (!op.hasAttr(hip::kKeepsCacheAttr)) return refuse(&op, "has no state of its own");
      if (auto convolution = dyn_cast<hip::ConvolutionOp>(op)) {
        convolution.setChannelsLast(true); // With a length of 1, both layouts are the same.
        pool(convolution, shapedType(convolution.getPast()).getElementType());
      } else {
        // A narrower state would be rounded wherever the steps happen to cut a prompt.
        pool(cast<hip::RecurrenceOp>(op), builder.getF32Type());
      }
    }
    return "";
  }

  /// Makes a new input the call's past, and that call's present an output of the same shape.
  void carry(Operation *call, MutableOperandRange past, OpOperand &present, Value input) {
    past.assign(input);
    SmallVector<Value> sizes;
    for (unsigned axis = 0; axis < shapedType(input).getNumDynamicDims(); ++axis)
      sizes.push_back(dimension(input, axis));
    OpBuilder before(call);
    present.set(tensor::EmptyOp::create(before, call->getLoc(), input.getType(), sizes));
    Value filled = cast<DestinationStyleOpInterface>(call).getTiedOpResult(&present);
    filled.setType(input.getType());
    outputs.push_back(filled);
  }

  void page(hip::AttentionOp op, int64_t window) {
    hip::AttentionOp owner = ownerOf(op);
    if (op == owner) {
      auto pages = [&](Value past, int64_t size) {
        return addInput(tensorName(past), StepRole::Pages, {kAny, kAny, op.getKvHeads(), size},
                        past, window);
      };
      carry(op, op.getPastKeyMutable(), op.getPresentKeyMutable()[0],
            pages(op.getPastKey(), op.getHeadSize()));
      carry(op, op.getPastValueMutable(), op.getPresentValueMutable()[0],
            pages(op.getPastValue(), op.getValueSize() ? op.getValueSize() : op.getHeadSize()));
    }
    Value &table = pageTables[window];
    if (!table) table = addInput("page_table", StepRole::PageTable, {kAny, kAny}, Value(), window);
    for (auto unused :
         {&hip::AttentionOp::getLastPositionsMutable, &hip::AttentionOp::getTotalLengthMutable,
          &hip::AttentionOp::getMaskMutable, &hip::AttentionOp::getMaskRowsMutable,
          &hip::AttentionOp::getMaskWidthMutable, &hip::AttentionOp::getReusedRoomMutable,
          &hip::AttentionOp::getBiasMutable, &hip::AttentionOp::getBiasShapeMutable,
          &hip::AttentionOp::getKeyPlacesMutable})
      (op.*unused)().clear();
    op.setBiasIsPadding(false);
    op.getPastLengthMutable().assign(index(0));
    op.getExtraKeysMutable().assign(
        op == owner ? index(0) : arith::SubIOp::create(builder, op.getLoc(), index(0), tokens));
    op.getPastLengthsMutable().assign(pastLengths);
    op.getPageTableMutable().assign(table);
    op.getTableWidthMutable().assign(dimension(table, 1));
    op.getPageCountMutable().assign(dimension(owner.getPastKey(), 0));
    op.getPageTokensMutable().assign(dimension(owner.getPastKey(), 1));
    pack(op);
  }

  template <typename Op>
  void pool(Op op, Type element) {
    SmallVector<int64_t> shape(shapedType(op.getPast()).getShape());
    shape.front() = kAny;
    Value states = addInput(tensorName(op.getPast()), StepRole::States, shape, element, 0);
    carry(op, op.getPastMutable(), op.getPresentMutable(), states);
    if (!slots) slots = addInput("slots", StepRole::Slots, {kAny, 2});
    op.getSlotsMutable().assign(slots);
    op.getSlotCountMutable().assign(dimension(states, 0));
    pack(op);
  }

  template <typename Op>
  void pack(Op op) {
    op.getBatchMutable().assign(batch);
    op.getLengthMutable().assign(tokens);
    op.getStartsMutable().assign(starts);
  }

  /// What only checked the old inputs' shapes goes with them.
  std::string dropOldInputs() {
    SmallVector<Value> oldSizes;
    for (auto dim : body.getOps<tensor::DimOp>())
      if (auto input = dyn_cast<BlockArgument>(dim.getSource());
          input && input.getArgNumber() < oldInputs)
        oldSizes.push_back(dim);
    DenseSet<Value> stale = sizesThatFollow(body, oldSizes);
    for (auto check : llvm::make_early_inc_range(body.getOps<hip::RequireEqualOp>()))
      if (stale.contains(check.getFound()) || stale.contains(check.getExpected())) check.erase();
    body.getTerminator()->setOperands(outputs);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
      if (isOpTriviallyDead(&op)) op.erase();
    for (Value input : body.getArguments().take_front(oldInputs))
      if (!input.use_empty())
        return "'" + nodeName(*input.user_begin()).str() + "' needs its input '" +
               tensorName(input) + "'";

    body.eraseArguments(0, oldInputs);
    step.setType(builder.getFunctionType(body.getArgumentTypes(), ValueRange(outputs).getTypes()));
    step.setAllArgAttrs(newInputs);
    step.removeResAttrsAttr();
    step.setResultAttr(0, kTensorNameAttr, builder.getStringAttr("logits"));
    simplify(step);
    tokens = OpBuilder::atBlockBegin(&body).createOrFold<tensor::DimOp>(step.getLoc(),
                                                                        body.getArgument(0), 0);
    for (auto dim : llvm::make_early_inc_range(body.getOps<tensor::DimOp>()))
      if (dim.getSource() == body.getArgument(0) && dim.getResult() != tokens)
        dim.replaceAllUsesWith(tokens);
    return "";
  }

  Operation *lastCarrier() {
    return &*llvm::find_if(llvm::reverse(body),
                           llvm::IsaPred<hip::AttentionOp, hip::ConvolutionOp, hip::RecurrenceOp>);
  }

  func::FuncOp step;
  Block &body;
  OpBuilder builder; // Before all of the old ops.
  unsigned oldInputs;
  bool isPaged;
  Value mask, tokens, batch, starts, pastLengths, rows, slots;
  std::map<int64_t, Value> pageTables;
  SmallVector<DictionaryAttr> newInputs;
  SmallVector<Value> outputs;
};

struct MakeStep final : impl::MakeStepBase<MakeStep> {
  void runOnOperation() override {
    Block &module = *getOperation().getBody();
    auto model = llvm::hasSingleElement(module) ? dyn_cast<func::FuncOp>(module.front()) : nullptr;
    if (!model || !resemblesDecoder(model) || !findObstacleToGenerating(model).empty()) return;
    func::FuncOp step = model.clone();
    step.setName((model.getName() + ".step").str());
    module.push_back(step);
    std::string reason = StepMaker(step).make();
    if (reason.empty()) return;
    step.erase();
    model->setAttr(kUnpackedAttr, StringAttr::get(&getContext(), reason));
  }
};

} // namespace
} // namespace onnx_to_hip
