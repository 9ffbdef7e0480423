#include "base/sized_struct.h"
#include "chunk.h"
#include "matrix.h"
#include "onnx-to-hip/limits.h"
#include "operands.h"

rt_status hip_matmul_nbits_job(rt_context *context, const rt_plan *plan, const rt_matmul_job *job) {
  return context->backend->matmul(context->device, plan->kernel, job);
}

static rt_status run_chunk(rt_context *context, const void *operation, int64_t first,
                           const rt_problem *problem, const rt_chunk *chunk) {
  const rt_grouped_matmul_args *args = operation;
  const rt_matrix *matrix = problem->matrices[0];
  const void *input = (const char *)args->input + rt_bytes_of(args->type, first * matrix->k);
  void *output = (char *)args->output + rt_bytes_of(args->type, first * matrix->n);

  if (problem->listed || chunk->staged) {
    rt_group_job group = rt_chunk_group_job(problem, chunk, input);
    group.row_groups = problem->listed ? args->row_groups + first : NULL;
    group.output = output;
    RT_TRY(rt_chunk_group(context, chunk, &group));
  }
  rt_matmul_job job = rt_chunk_matmul_job(problem, chunk, input);
  job.epilogue = RT_STORE_SUMS;
  job.output = output;
  job.output_pitch = matrix->n;
  return hip_matmul_nbits_job(context, &chunk->plan, &job);
}

static rt_status check_blocks(rt_context *context, const char *name, const rt_matrix *matrix) {
  rt_check_blocks_job job = {.name = name,
                             .block_index = matrix->block_index,
                             .count = matrix->k,
                             .blocks = matrix->blocks};
  RT_TRY(rt_arm_fault(context, &job.fault));
  return context->dry_run ? RT_OK : context->backend->check_blocks(context->device, &job);
}

static rt_status grouped_matmul(rt_context *context, const rt_grouped_matmul_args *args,
                                rt_row_layout layout) {
  rt_error *error = &context->error;
  RT_TRY(rt_check_float(error, "type", args->type));
  RT_TRY(rt_check_range(error, "rows", args->rows, 0, RT_MAX_ROWS));
  RT_TRY(rt_check_range(error, "groups", args->groups, 1, RT_MAX_EXPERTS));
  rt_matrix matrix;
  RT_TRY(rt_read_matrix(error, "fc", args->fc, args->groups, layout, &matrix));

  const bool listed = args->row_groups || args->groups > 1;
  const rt_operand operands[] = {
      {"output", args->output, args->type, args->rows * matrix.n},
      {"input", args->input, args->type, args->rows * matrix.k},
      {"row_groups", args->row_groups, RT_TYPE_INT32, listed ? args->rows : 0}};
  RT_TRY(rt_check_operands(context, operands, RT_COUNT(operands), 1));
  if (matrix.block_index && args->rows) RT_TRY(check_blocks(context, args->name, &matrix));

  const rt_problem shape = {.matrices = {&matrix},
                            .input = args->input,
                            .type = args->type,
                            .top_k = 1,
                            .groups = (int32_t)args->groups,
                            .listed = listed};
  return rt_run_in_chunks(context, &shape, args->rows, run_chunk, args);
}

rt_status hip_matmul_nbits(rt_context *context, const rt_grouped_matmul_args *args) {
  RT_TRY(rt_context_check(context));
  rt_grouped_matmul_args own;
  RT_TRY(rt_read_sized(&context->error, "rt_grouped_matmul_args", args,
                       RT_SIZE_THROUGH(rt_grouped_matmul_args, row_groups), &own, sizeof own));
  return rt_locate(&context->error, grouped_matmul(context, &own, RT_ROWS_TIGHT), own.name);
}

rt_status rt_enqueue_matmul_nbits(rt_context *context, rt_matmul_nbits_args *args) {
  const rt_grouped_matmul_args one_group = {.type = args->type,
                                            .name = args->name,
                                            .rows = args->rows,
                                            .groups = 1,
                                            .input = args->input,
                                            .output = args->output,
                                            .fc = args->fc};
  RT_TRY(rt_check_range(&context->error, "tight_rows", args->tight_rows, 0, 1));
  return grouped_matmul(context, &one_group, args->tight_rows ? RT_ROWS_TIGHT : RT_ROWS_PADDED);
}
