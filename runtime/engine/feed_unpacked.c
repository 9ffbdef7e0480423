/* Feeds a decoder as it was exported, one sequence at a time. Each past and its present are that
 * sequence's one page, and a mask as wide as the page says how much of it is in use. */
#include "base/arithmetic.h"
#include "base/types.h"
#include "runner.h"

enum { CACHE_LENGTH_AXIS = 2, MOST_PAGES_IN_GRAPHS = 16 };

static void give_shape(const rt_runner *runner, rt_pass_shape pass, int32_t index,
                       rt_tensor *input) {
  const int32_t role = runner->layout->inputs[index].role;
  const int64_t capacity = runner->room->page_tokens;
  int64_t *batch = &input->shape[rt_is_pool(&runner->layout->inputs[index]) ? 0 : input->rank - 2];
  *batch = rt_batch_copies(*batch);
  if (role == RT_STEP_PAGES)
    input->shape[CACHE_LENGTH_AXIS] = capacity - rt_min(pass.tokens, capacity);
  else if (role != RT_STEP_STATES)
    batch[1] = role == RT_STEP_MASK ? capacity : rt_min(pass.tokens, capacity);
}

static rt_status upload(const rt_runner *runner, const rt_tensor *input, int64_t first,
                        int64_t count) {
  const int64_t offset = rt_bytes_of(input->type, first);
  if (!count) return RT_OK;
  return runner->context->backend->copy(runner->context->device, (char *)input->data + offset,
                                        (char *)rt_on_host(runner, input) + offset,
                                        (size_t)rt_bytes_of(input->type, count), RT_TO_DEVICE);
}

/* Only what changes is sent, which is one element in a step of one token. */
static rt_status feed_mask(rt_runner *runner, const rt_tensor *mask, int64_t ones) {
  const int64_t width = mask->shape[1], known = runner->mask_ones;
  const int64_t first = known < 0 ? 0 : rt_min(known, ones),
                end = known < 0 ? width : rt_max(known, ones);
  runner->mask_ones = -1;
  for (int64_t row = 0; row < mask->shape[0]; row++) {
    for (int64_t i = first; i < end; i++)
      rt_store_integer(rt_on_host(runner, mask), mask->type, row * width + i, i < ones);
    RT_TRY(upload(runner, mask, row * width + first, end - first));
  }
  runner->mask_ones = ones;
  return RT_OK;
}

static rt_status feed_tokens(const rt_runner *runner, const rt_tensor *input, const rt_entry *entry,
                             bool as_positions) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < input->rank; axis++) count *= input->shape[axis];
  for (int64_t i = 0; i < count; i++) {
    const int64_t position = entry->sequence->computed + i % entry->count;
    rt_store_integer(rt_on_host(runner, input), input->type, i,
                     as_positions ? position : entry->sequence->tokens[position]);
  }
  return upload(runner, input, 0, count);
}

static void point_at_pool(rt_runner *runner, int32_t index, const rt_sequence *sequence) {
  const rt_input_layout *own = &runner->layout->inputs[index];
  void **past = &runner->inputs[index].data, **present = &runner->outputs[own->output].data;
  char *pool = runner->pools[index];
  if (!pool) return;
  if (own->role == RT_STEP_PAGES) {
    *past = *present = pool + own->bytes * runner->room->page_tokens * sequence->groups[0].pages[0];
    return;
  }
  *past = sequence->state == RT_NO_BLOCK ? runner->zeros : pool + own->bytes * sequence->state;
  *present = pool + own->bytes * sequence->next_state;
}

static rt_status feed(rt_runner *runner, const rt_pass *pass, rt_graph_key *key) {
  const rt_entry *entry = pass->entries;
  const rt_sequence *sequence = entry->sequence;
  const int32_t page = runner->layout->group_count ? sequence->groups[0].pages[0] : 0;
  /* The states of several sequences would go round, and seldom repeat. */
  if (entry->count == 1 && entry->rows && page < MOST_PAGES_IN_GRAPHS &&
      (!runner->layout->has_states || runner->room->sequences == 1))
    *key = (rt_graph_key){{1 + page, sequence->state, sequence->next_state}};
  for (int32_t i = 0; i < runner->layout->model->program->input_count; i++) {
    const int32_t role = runner->layout->inputs[i].role;
    if (role == RT_STEP_MASK)
      RT_TRY(feed_mask(runner, &runner->inputs[i], sequence->computed + entry->count));
    else if (role == RT_STEP_TOKENS || role == RT_STEP_POSITIONS)
      RT_TRY(feed_tokens(runner, &runner->inputs[i], entry, role == RT_STEP_POSITIONS));
    else
      point_at_pool(runner, i, sequence);
  }
  return RT_OK;
}

const rt_feeder rt_unpacked_feeder = {give_shape, feed};
