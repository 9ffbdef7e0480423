#include "faults.h"

#include <inttypes.h>

#include "context.h"

static rt_status clear_record(rt_context *context) {
  const rt_fault none = {.kind = RT_NO_FAULT};
  return rt_copy_to_device(context, context->faults.record.data, &none, sizeof none);
}

rt_status rt_arm_fault(rt_context *context, rt_fault **record) {
  rt_faults *faults = &context->faults;
  const bool is_new = !faults->record.data;
  RT_TRY(rt_buffer_reserve(context, &faults->record, sizeof(rt_fault)));
  const rt_status status = is_new ? clear_record(context) : RT_OK;
  if (status != RT_OK) rt_buffer_release(context, &faults->record);
  faults->armed |= status == RT_OK && !context->dry_run;
  *record = faults->record.data;
  return status;
}

void rt_rearm_fault(rt_context *context) {
  context->faults.armed = context->faults.record.data != NULL;
}

static rt_status describe(rt_error *error, const rt_fault *fault) {
  const int64_t found = fault->found, limit = fault->limit;
  const rt_status status = RT_INVALID_ARGUMENT;
  switch ((rt_fault_kind)fault->kind) {
  case RT_NO_FAULT:
    break;
  case RT_FAULT_UNDEFINED:
    return rt_fail(error, status, "an integer has no result, as in a division by 0");
  case RT_FAULT_INDEX:
    return rt_fail(error, status, "an index is %" PRId64 ", expected %" PRId64 " to %" PRId64,
                   found, -limit, limit - 1);
  case RT_FAULT_BLOCK:
    return rt_fail(error, status, "g_idx holds %" PRId64 ", expected 0 to %" PRId64, found,
                   limit - 1);
  case RT_FAULT_POSITION:
    return rt_fail(error, status, "seqlens_k holds %" PRId64 ", expected 0 to %" PRId64, found,
                   limit - 1);
  case RT_FAULT_PADDING:
    return rt_fail(error, status,
                   "seqlens_k holds %" PRId64 ", expected %" PRId64
                   ": several tokens that follow a past cannot be padded",
                   found, limit);
  case RT_FAULT_MASK:
    return rt_fail(error, status,
                   "row %" PRId64
                   " of the attention mask has left padding, a hole or a value other "
                   "than 0 and 1 at column %" PRId64 ", expected ones and then zeros: the graph "
                   "reads only the mask's sum, so pad on the right and leave out hidden tokens",
                   found, limit);
  case RT_FAULT_ROTARY:
    return rt_fail(error, status,
                   "a token is at position %" PRId64 ", but the rotary caches have %" PRId64
                   " positions",
                   found, limit);
  case RT_FAULT_TOTAL_LENGTH:
    return rt_fail(error, status,
                   "total_sequence_length is %" PRId64 ", expected %" PRId64
                   ": the past's length plus the new tokens. For a cache of fixed size, run or "
                   "prepare the model with that input in host memory",
                   found, limit);
  case RT_FAULT_START:
    return rt_fail(error, status,
                   "cumulative_sequence_length holds %" PRId64 " for sequence %" PRId64
                   ", expected numbers that rise from 0 to the count of tokens",
                   limit, found);
  case RT_FAULT_PAST:
    return rt_fail(error, status,
                   "past_seqlens holds %" PRId64 ", expected 0 to %" PRId64
                   ", which fills a row of block_table",
                   found, limit);
  case RT_FAULT_PAGE:
    return rt_fail(error, status,
                   "block_table holds %" PRId64 " where a token looks, expected 0 to %" PRId64,
                   found, limit - 1);
  case RT_FAULT_KEY_PLACE:
    return rt_fail(error, status, "slot_mapping holds %" PRId64 ", expected -1 to %" PRId64, found,
                   limit - 1);
  case RT_FAULT_KEY_COUNT:
    return rt_fail(error, status, "nonpad_kv_seqlen holds %" PRId64 ", expected 0 to %" PRId64,
                   found, limit);
  }
  return status;
}

static bool may_have_faulted(const rt_faults *faults) {
  return faults->armed || faults->record.captured;
}

static rt_status wait_and_collect(rt_context *context) {
  rt_faults *faults = &context->faults;
  rt_fault fault = {.kind = RT_NO_FAULT};
  if (may_have_faulted(faults))
    RT_TRY(context->backend->copy(context->device, &fault, faults->record.data, sizeof fault,
                                  RT_TO_HOST));
  RT_TRY(context->backend->synchronize(context->device));
  faults->armed = false;
  if (fault.kind == RT_NO_FAULT) return RT_OK;
  if (!faults->unreported) rt_locate(&faults->found, describe(&faults->found, &fault), fault.name);
  faults->unreported = true;
  return clear_record(context);
}

rt_status rt_wait(rt_context *context) {
  RT_TRY(wait_and_collect(context));
  if (!context->faults.unreported) return RT_OK;
  context->faults.unreported = false;
  context->error = context->faults.found;
  return RT_INVALID_ARGUMENT;
}

rt_status rt_wait_after(rt_context *context, rt_status enqueued) {
  if (enqueued == RT_OK) return rt_wait(context);
  const rt_error first = context->error;
  wait_and_collect(context); /* A fault may be an earlier run's, so the next wait must report it. */
  context->error = first;
  return enqueued;
}

void rt_save_fault(rt_context *context) {
  if (!may_have_faulted(&context->faults)) return;
  const rt_error last = context->error;
  wait_and_collect(context);
  context->error = last;
}
