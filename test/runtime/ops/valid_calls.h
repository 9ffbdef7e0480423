/* A valid call of each of the three operators, for a test of one file to spoil. On the CPU back
 * end, any memory is device memory. */
#ifndef TEST_RUNTIME_OPS_VALID_CALLS_H
#define TEST_RUNTIME_OPS_VALID_CALLS_H

#include "assertions.h"
#include "synthetic.h"

enum { EXPERTS = 3, HIDDEN = 96, INTER = 32, TOKENS = 2, ROOM = 1 << 14 };
enum { NONE = RT_TYPE_NONE, PACKED = RT_TYPE_UINT8, HALF = RT_TYPE_FLOAT16 };
enum { INVALID = RT_INVALID_ARGUMENT, UNSUPPORTED = RT_UNSUPPORTED };

typedef enum operation { QMOE, MATMUL, GROUPED, OPERATIONS } operation;

static layer moe;
static rt_fc padded_fc;
static uint16_t *input, *logits;

static struct {
  rt_qmoe_args qmoe;
  rt_matmul_nbits_args matmul;
  rt_grouped_matmul_args grouped;
  rt_fc fc, fc2; /* The first is also QMoE's fc1. */
  int32_t row_groups[TOKENS];
  _Alignas(int32_t) uint16_t output[TOKENS * HIDDEN];
} call;

static inline void set_up(operation which) {
  memset(&call, 0, sizeof call);
  call.fc = which == MATMUL ? padded_fc : moe.fc1;
  call.fc2 = moe.fc2;
  call.row_groups[0] = EXPERTS - 1;
  call.qmoe = layer_args(&moe);
  call.qmoe.name = "node";
  call.qmoe.tokens = TOKENS;
  call.qmoe.input = input;
  call.qmoe.router_logits = logits;
  call.qmoe.output = call.output;
  call.qmoe.fc1 = &call.fc;
  call.qmoe.fc2 = &call.fc2;
  call.matmul = (rt_matmul_nbits_args){sizeof call.matmul, HALF,    "node", TOKENS, input,
                                       call.output,        &call.fc};
  call.grouped = (rt_grouped_matmul_args){
      sizeof call.grouped, HALF,     "node",         TOKENS, EXPERTS, input,
      call.output,         &call.fc, call.row_groups};
}

static inline rt_status run_with(operation which, const void *args) {
  if (which == QMOE) return wrap_qmoe(context, args);
  return which == MATMUL ? wrap_matmul_nbits(context, args) : hip_matmul_nbits(context, args);
}

static inline void *args_of(operation which) {
  void *const all[] = {&call.qmoe, &call.matmul, &call.grouped};
  return all[which];
}

static inline rt_status run(operation which) { return run_with(which, args_of(which)); }

/* From before any call was refused. */
static uint16_t first_outputs[OPERATIONS][TOKENS * HIDDEN];

static inline bool gave_first_output(operation which) {
  return memcmp(call.output, first_outputs[which], sizeof call.output) == 0;
}

static inline bool left_output_alone(void) {
  static const uint16_t zeros[TOKENS * HIDDEN];
  return memcmp(call.output, zeros, sizeof zeros) == 0;
}

/* A refused call must write nothing, and leave the context as good as before. */
static inline bool is_refused(operation which, int status, const char *words) {
  if ((int)run(which) != status || !strstr(rt_context_error(context), words)) return false;
  if (!left_output_alone()) return false;
  set_up(which);
  return run(which) == RT_OK && gave_first_output(which);
}

#define CHECK_REFUSED(which, change, status, words)                                                \
  CHECK((set_up(which), (change), is_refused(which, status, words)))

static inline void start_calls(void) {
  const rt_context_options options = {.struct_size = sizeof options, .backend = "cpu"};
  const rt_status created = rt_context_create(&options, &context);
  require(context, created);
  random_stream random = {5};
  moe = random_layer(&random,
                     &(layer_spec){HIDDEN, INTER, EXPERTS, 2, 32, {PACKED, HALF}, .bias = true});
  padded_fc = random_fc(&random, &(fc_spec){1, 2 * INTER, HIDDEN, 64, PACKED, true, true});
  input = random_normal(&random, HALF, ROOM, 1);
  logits = random_normal(&random, HALF, TOKENS * EXPERTS, 1);
  for (operation which = 0; which < OPERATIONS; which++) {
    set_up(which);
    CHECK(run(which) == RT_OK && !left_output_alone());
    memcpy(first_outputs[which], call.output, sizeof call.output);
  }
}

/* Returns the program's exit status. */
static inline int finish_calls(void) {
  free(logits);
  free(input);
  free_fc(NULL, &padded_fc);
  free_layer(NULL, &moe);
  rt_context_destroy(context);
  return report_checks();
}

#endif
