/* The calls that only move elements. */
#include "copies.h"

#include "operands.h"

static rt_status check_type(rt_error *error, int32_t type) {
  return rt_check_range(error, "the size of type", (int64_t)rt_type_size(type), 1, 8);
}

/* The widest element of which all these addresses and sizes, joined by OR, are multiples. */
static int32_t widest_element(uint64_t bits) {
  return 1 << __builtin_ctzll(bits | sizeof(rt_widest_element));
}

rt_status rt_copy_by_kernel(const rt_context *context, void *to, const void *from, size_t bytes) {
  const int32_t each = widest_element((uintptr_t)to | (uintptr_t)from | bytes);
  const int64_t count = (int64_t)bytes / each;
  const rt_strided_job job = {.count = count,
                              .input = from,
                              .output = to,
                              .rank = 1,
                              .element_bytes = each,
                              .sizes = {count},
                              .strides = {1}};
  return context->backend->strided(context->device, &job);
}

static rt_status check_reach(rt_error *error, const rt_strided_args *args) {
  RT_TRY(rt_check_within(error, "offset", args->offset, 0, args->input_count - 1));
  int64_t lowest = args->offset, highest = args->offset;
  for (int32_t axis = 0; axis < args->rank; axis++) {
    if (args->shape[axis] == 1) continue;
    const int64_t most = args->input_count / (args->shape[axis] - 1), stride = args->strides[axis];
    RT_TRY(rt_check_within(error, "a stride", stride, -most, most));
    *(stride < 0 ? &lowest : &highest) += stride * (args->shape[axis] - 1);
  }
  return rt_check_within(error, "an element's place", lowest < 0 ? lowest : highest, 0,
                         args->input_count - 1);
}

static void merge_axes(const rt_strided_args *args, rt_strided_job *job) {
  for (int32_t axis = 0; axis < args->rank; axis++) {
    const int64_t size = args->shape[axis], stride = args->strides[axis];
    if (size == 1) continue;
    const bool merges = job->rank && job->strides[job->rank - 1] == stride * size;
    job->rank += !merges;
    job->sizes[job->rank - 1] = merges ? job->sizes[job->rank - 1] * size : size;
    job->strides[job->rank - 1] = stride;
  }
}

static void widen_elements(rt_strided_job *job) {
  const int32_t last = job->rank - 1;
  if (last < 0 || job->strides[last] != 1) return;
  int64_t counts = job->sizes[last];
  for (int32_t axis = 0; axis < last; axis++) counts |= job->strides[axis];
  const int32_t bytes = widest_element((uint64_t)counts * job->element_bytes |
                                       (uintptr_t)job->input | (uintptr_t)job->output);
  const int32_t joined = bytes / job->element_bytes;
  for (int32_t axis = 0; axis < last; axis++) job->strides[axis] /= joined;
  job->sizes[last] /= joined;
  job->count /= joined;
  job->element_bytes = bytes;
}

rt_status rt_enqueue_strided(rt_context *context, rt_strided_args *args) {
  rt_error *error = &context->error;
  RT_TRY(check_type(error, args->type));
  RT_TRY(rt_check_sizes(error, "a size", args->shape, args->rank));
  RT_TRY(rt_check_equal(error, "stride_count", args->strides ? args->stride_count : 0, args->rank));
  RT_TRY(rt_check_range(error, "input_count", args->input_count, 0, RT_MAX_ELEMENTS));
  const int64_t count = rt_product(args->shape, (int32_t)args->rank);
  const rt_operand operands[] = {{"output", args->output, args->type, count},
                                 {"input", args->input, args->type, args->input_count}};
  RT_TRY(rt_check_operands(context, operands, RT_COUNT(operands), 1));
  if (count) RT_TRY(check_reach(error, args));
  context->operand_bytes =
      args->is_skipped ? 0 : rt_bytes_of(args->type, count + rt_min(count, args->input_count));
  if (context->dry_run || !count || args->is_skipped) return RT_OK;
  rt_strided_job job = {.count = count,
                        .input = (const char *)args->input + rt_bytes_of(args->type, args->offset),
                        .output = args->output,
                        .element_bytes = (int32_t)rt_type_size(args->type)};
  merge_axes(args, &job);
  widen_elements(&job);
  return context->backend->strided(context->device, &job);
}

rt_status rt_enqueue_concat(rt_context *context, rt_concat_args *args) {
  rt_error *error = &context->error;
  RT_TRY(check_type(error, args->type));
  RT_TRY(rt_check_range(error, "rows", args->rows, 0, RT_MAX_ELEMENTS));
  RT_TRY(rt_check_range(error, "left_width", args->left_width, 0, RT_MAX_ELEMENTS));
  RT_TRY(rt_check_range(error, "right_width", args->right_width, 0, RT_MAX_ELEMENTS));
  const rt_operand operands[] = {
      {"output", args->output, args->type,
       rt_elements(args->rows, args->left_width + args->right_width)},
      {"left", args->left, args->type, rt_elements(args->rows, args->left_width)},
      {"right", args->right, args->type, rt_elements(args->rows, args->right_width)}};
  RT_TRY(rt_check_operands(context, operands, RT_COUNT(operands), 1));
  if (context->dry_run || !operands[0].count) return RT_OK;
  const uintptr_t addresses = (uintptr_t)args->output |
                              (args->left_width ? (uintptr_t)args->left : 0) |
                              (args->right_width ? (uintptr_t)args->right : 0);
  const int32_t bytes =
      widest_element(addresses | rt_bytes_of(args->type, args->left_width | args->right_width));
  args->left_width = rt_bytes_of(args->type, args->left_width) / bytes;
  args->right_width = rt_bytes_of(args->type, args->right_width) / bytes;
  const rt_concat_job job = {.count = rt_bytes_of(args->type, operands[0].count) / bytes,
                             .args = *args,
                             .element_bytes = bytes};
  return context->backend->concat(context->device, &job);
}
