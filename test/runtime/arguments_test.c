/* What the three operators accept and refuse. On the CPU back end, any memory is device memory. */
#include <math.h>
#include <stddef.h>

#include "../assertions.h"
#include "onnx-to-hip/limits.h"
#include "synthetic.h"

enum { EXPERTS = 3, HIDDEN = 96, INTER = 32, TOKENS = 2, ROOM = 1 << 14 };
enum { NONE = RT_TYPE_NONE, PACKED = RT_TYPE_UINT8, HALF = RT_TYPE_FLOAT16 };
enum { INVALID = RT_INVALID_ARGUMENT, UNSUPPORTED = RT_UNSUPPORTED };

typedef enum operation { QMOE, MATMUL, GROUPED, OPERATIONS } operation;

static layer moe;
static rt_fc padded_fc;
static uint16_t *input, *logits;

/* The arguments of a valid call of each operator, for a test to spoil. */
static struct {
  rt_qmoe_args qmoe;
  rt_matmul_nbits_args matmul;
  rt_grouped_matmul_args grouped;
  rt_fc fc, fc2; /* The first is also QMoE's fc1. */
  int32_t row_groups[TOKENS];
  _Alignas(int32_t) uint16_t output[TOKENS * HIDDEN];
} call;

static void set_up(operation which) {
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

static rt_status run_with(operation which, const void *args) {
  if (which == QMOE) return wrap_qmoe(context, args);
  return which == MATMUL ? wrap_matmul_nbits(context, args) : hip_matmul_nbits(context, args);
}

static void *args_of(operation which) {
  void *const all[] = {&call.qmoe, &call.matmul, &call.grouped};
  return all[which];
}

static rt_status run(operation which) { return run_with(which, args_of(which)); }

/* From before any call was refused. */
static uint16_t first_outputs[OPERATIONS][TOKENS * HIDDEN];

static bool gave_first_output(operation which) {
  return memcmp(call.output, first_outputs[which], sizeof call.output) == 0;
}

static bool left_output_alone(void) {
  static const uint16_t zeros[TOKENS * HIDDEN];
  return memcmp(call.output, zeros, sizeof zeros) == 0;
}

/* A refused call must write nothing, and leave the context as good as before. */
static bool is_refused(operation which, int status, const char *words) {
  if ((int)run(which) != status || !strstr(rt_context_error(context), words)) return false;
  if (!left_output_alone()) return false;
  set_up(which);
  return run(which) == RT_OK && gave_first_output(which);
}

#define CHECK_REFUSED(which, change, status, words)                                                \
  CHECK((set_up(which), (change), is_refused(which, status, words)))
/* Changes a field that all three operators' arguments have. */
#define SET_ALL(field, value) (call.qmoe.field = call.matmul.field = call.grouped.field = (value))

static void test_fc(operation which) {
  rt_fc *fc = &call.fc;
  CHECK_REFUSED(which, fc->zp_elem_size = 2, INVALID,
                "zp_elem_size is 2, expected 1 since zp_type is uint8");
  CHECK_REFUSED(which, fc->zp_elem_size = 0, INVALID, "zp_elem_size is 0, expected 1");
  CHECK_REFUSED(which, fc->zp_type = HALF, INVALID, "zp_elem_size is 1, expected 2");
  CHECK_REFUSED(which, fc->zp_type = NONE, INVALID, "zp_elem_size is 1, expected 0");
  CHECK_REFUSED(which, fc->zp_type = fc->zp_elem_size = 0, INVALID, "zero_points is set");
  CHECK_REFUSED(which, (fc->zp_type = RT_TYPE_INT32, fc->zp_elem_size = 4), UNSUPPORTED,
                "zp_type is int32");
  CHECK_REFUSED(which, (fc->zp_type = RT_TYPE_FLOAT32, fc->zp_elem_size = 2), INVALID,
                "zp_elem_size is 2, expected 4 since zp_type is float32");
  CHECK_REFUSED(which, fc->bits = 5, UNSUPPORTED, "bits is 5, expected 2, 4 or 8");
  CHECK_REFUSED(which, fc->bits = 0, UNSUPPORTED, "bits is 0");
  CHECK_REFUSED(which, fc->bits = 8, INVALID, "weights has");
  CHECK_REFUSED(which, fc->code_type = RT_TYPE_UINT8, UNSUPPORTED, "code_type is uint8");
  CHECK_REFUSED(which, fc->square_blocks = 1, INVALID, "square_blocks is 1, expected 0");
  CHECK_REFUSED(which, fc->global_scales = fc->bias, INVALID, "global_scales is set");
  CHECK_REFUSED(which, fc->scale_type = RT_TYPE_FLOAT8E8M0, UNSUPPORTED,
                "scale_type is float8e8m0, expected float16, bfloat16 or float32");
  CHECK_REFUSED(which, fc->scale_type = RT_TYPE_FLOAT32, INVALID, "scales has");
  CHECK_REFUSED(which, fc->bias_type = RT_TYPE_FLOAT32, INVALID, "bias has");
  CHECK_REFUSED(which, fc->scale_type = NONE, INVALID, "scale_type");
  CHECK_REFUSED(which, fc->bias_type = RT_TYPE_INT32, UNSUPPORTED, "bias_type is int32");
  CHECK_REFUSED(which, fc->bias_type = NONE, INVALID, "bias is set");

  CHECK_REFUSED(which, fc->n = 0, INVALID, "n is 0");
  CHECK_REFUSED(which, fc->k = INT64_MIN, INVALID, "k is -9223372036854775808");
  CHECK_REFUSED(which, fc->n = RT_MAX_MATRIX_SIDE + 1, UNSUPPORTED, "n is 1048577");
  CHECK_REFUSED(which, fc->k += INT64_C(1) << 32, UNSUPPORTED, "k is 4294967392");
  CHECK_REFUSED(which, fc->n = fc->k = INT64_MAX, UNSUPPORTED, "n is 9223372036854775807");
  CHECK_REFUSED(which, fc->n = fc->k = RT_MAX_MATRIX_SIDE, UNSUPPORTED, "n times k");
  CHECK_REFUSED(which, fc->block_size = 8, INVALID, "block_size is 8");
  CHECK_REFUSED(which, fc->block_size = 48, INVALID, "expected a power of two");
  CHECK_REFUSED(which, fc->block_size = INT64_C(1) << 62, UNSUPPORTED, "block_size");
  if (which == MATMUL)
    CHECK_REFUSED(which, fc->block_size = 0, INVALID, "block_size is 0");
  else
    CHECK_REFUSED(which, fc->k--, INVALID, "k is 95, expected a multiple of 2");
  if (which != MATMUL)
    CHECK_REFUSED(which, (fc->bits = 2, fc->k -= 2), INVALID, "k is 94, expected a multiple of 4");

  CHECK_REFUSED(which, fc->weights.bytes--, INVALID, "weights has");
  CHECK_REFUSED(which, fc->scales.bytes += UINT64_C(1) << 32, INVALID, "scales has");
  CHECK_REFUSED(which, fc->bias.bytes = UINT64_MAX, INVALID, "bias has");
  CHECK_REFUSED(which, fc->weights.data = NULL, INVALID, "weights is NULL");
  CHECK_REFUSED(which, fc->scales.data = NULL, INVALID, "scales is NULL");
  CHECK_REFUSED(which, fc->zero_points.data = NULL, INVALID, "zero_points is NULL");
  CHECK_REFUSED(which, fc->bias.data = NULL, INVALID, "bias is NULL");
  CHECK_REFUSED(which, fc->scales.data = (const char *)fc->scales.data + 1, INVALID,
                "expected a multiple of 2");
  CHECK_REFUSED(which, fc->struct_size--, INVALID, "has struct_size 151");
  CHECK_REFUSED(which, call.qmoe.fc1 = call.matmul.fc = call.grouped.fc = NULL, INVALID,
                which == QMOE ? "node: fc1 is NULL" : "node: fc is NULL");
}

static rt_fc fc_of_format(operation which, weight_format weights) {
  const fc_spec spec = {.groups = which == MATMUL ? 1 : EXPERTS,
                        .n = 2 * INTER,
                        .k = HIDDEN,
                        .block_size = weights == FP8 ? 0 : 32,
                        .padded_rows = which == MATMUL,
                        .weights = weights};
  return random_fc(&(random_stream){1}, &spec);
}

/* Spoils a valid FC of another format. */
#define CHECK_FC_REFUSED(valid, change, words)                                                     \
  CHECK_REFUSED(which, (call.fc = (valid), (change)), INVALID, words)

static void test_float_codes(operation which, weight_format weights) {
  rt_fc valid = fc_of_format(which, weights), *fc = &call.fc;
  const bool fp4 = weights == MXFP4 || weights == NVFP4;
  const bool built[] = {RT_WITH_FP8, RT_WITH_FP4};
  if (!built[fp4]) {
    CHECK_REFUSED(which, *fc = valid, UNSUPPORTED,
                  fp4 ? "ONNX_TO_HIP_FP4=OFF" : "ONNX_TO_HIP_FP8=OFF");
    free_fc(NULL, &valid);
    return;
  }
  CHECK((set_up(which), *fc = valid, run(which) == RT_OK));
  CHECK_FC_REFUSED(valid, fc->bits = 2, fp4 ? "bits is 2, expected 4" : "bits is 2, expected 8");
  CHECK_FC_REFUSED(valid, fc->zp_type = PACKED, "zp_type is uint8, expected none");
  CHECK_FC_REFUSED(valid, fc->zp_elem_size = 1, "zp_elem_size is 1, expected 0");
  CHECK_FC_REFUSED(valid, fc->zero_points = fc->weights, "zero_points is set");
  CHECK_FC_REFUSED(valid, fc->block_index = fc->weights, "block_index is set");
  CHECK_FC_REFUSED(valid, fc->square_blocks ^= 1, "square_blocks is");
  CHECK_FC_REFUSED(valid, fc->scales.bytes++, "scales has");
  CHECK_FC_REFUSED(valid, fc->global_scales = fc->weights, "global_scales has");
  if (valid.global_scales.data) {
    CHECK_FC_REFUSED(valid, fc->global_scales.bytes = 0, "global_scales has 0 bytes");
    CHECK_FC_REFUSED(valid, fc->global_scales.data = NULL, "global_scales is NULL");
    CHECK_FC_REFUSED(valid, fc->global_scales.data = input + 1, "expected a multiple of 4");
  }
  if (fp4) {
    CHECK_FC_REFUSED(valid, fc->scale_type = HALF, "scale_type is float16, expected float8e8m0 or");
    CHECK_FC_REFUSED(valid, fc->block_size = 64,
                     weights == MXFP4 ? "block_size is 64, expected 32"
                                      : "block_size is 64, expected 16");
    CHECK_FC_REFUSED(valid, fc->k -= 8, "k is 88, expected a multiple of");
  } else if (weights == FP8) {
    CHECK_FC_REFUSED(valid, fc->scale_type = HALF, "scale_type is float16, expected none");
    CHECK_FC_REFUSED(valid, fc->scales = fc->weights, "scales is set");
  } else {
    CHECK_FC_REFUSED(valid, fc->scale_type = NONE, "scale_type is none, expected float16");
    CHECK_FC_REFUSED(valid, fc->block_size = 24, "expected a power of two");
  }
  free_fc(NULL, &valid);
}

static bool gave_only_nans(void) {
  for (int i = 0; i < TOKENS * 2 * INTER; i++)
    if (!isnan(load_number(HALF, call.output, i))) return false;
  return true;
}

static void test_block_index(operation which) {
  int32_t blocks[HIDDEN] = {0};
  set_up(which);
  rt_fc valid = call.fc, *fc = &call.fc;
  valid.block_index = (rt_span){blocks, sizeof blocks};
  CHECK_FC_REFUSED(valid, fc->block_index.bytes -= 4,
                   "block_index has 380 bytes, expected 96 times 4");
  CHECK_FC_REFUSED(valid, fc->block_index.data = NULL, "block_index is NULL");
  CHECK_FC_REFUSED(valid, fc->block_index.data = input + 1, "expected a multiple of 4");
  CHECK_FC_REFUSED(valid, fc->block_size = 0, "since block_index is set");
  if (which == QMOE) {
    CHECK_REFUSED(which, *fc = valid, UNSUPPORTED, "fc1: block_index is set");
    return;
  }
  *fc = valid;
  CHECK(run(which) == RT_OK && !gave_only_nans());
  const int32_t strays[] = {which == MATMUL ? 2 : 3, -1, INT32_MAX, INT32_MIN};
  for (size_t i = 0; i < sizeof strays / sizeof *strays; i++) {
    blocks[HIDDEN - 1] = strays[i];
    memset(call.output, 0, sizeof call.output);
    CHECK(run(which) == RT_OK && gave_only_nans());
  }
}

/* The sizes are worked out by hand, for matrices of 5 rows with 96 weights each. */
static void test_zero_point_sizes(void) {
  static const struct {
    operation which;
    int32_t type;
    int64_t block_size;
    uint64_t bytes;
    weight_format weights;
  } layouts[] = {
      {GROUPED, PACKED, 16, 45},       /* Six blocks make three bytes a row. */
      {GROUPED, PACKED, 32, 30},       /* Three blocks are padded to two bytes. */
      {GROUPED, PACKED, 0, 9},         /* Five rows are padded to three bytes. */
      {GROUPED, PACKED, 16, 30, INT2}, /* Six blocks are padded to two bytes. */
      {GROUPED, PACKED, 0, 6, INT2},   /* So are five rows. */
      {GROUPED, PACKED, 32, 45, INT8},
      {GROUPED, PACKED, 0, 15, INT8},
      {GROUPED, PACKED, 128, 15},
      {GROUPED, HALF, 32, 90},
      {GROUPED, HALF, 64, 60},
      {GROUPED, HALF, 0, 30},
      {GROUPED, RT_TYPE_BFLOAT16, 32, 90},
      {GROUPED, RT_TYPE_FLOAT32, 32, 180},
      {MATMUL, PACKED, 32, 10},
      {MATMUL, PACKED, 64, 5},
      {MATMUL, HALF, 32, 30},
      {MATMUL, PACKED, 32, 5, INT2},
      {MATMUL, RT_TYPE_FLOAT32, 64, 40, INT8},
  };
  for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
    const operation which = layouts[i].which;
    const fc_spec spec = {which == MATMUL ? 1 : EXPERTS,
                          5,
                          HIDDEN,
                          layouts[i].block_size,
                          layouts[i].type,
                          .padded_rows = which == MATMUL,
                          .weights = layouts[i].weights};
    set_up(which);
    call.fc = random_fc(&(random_stream){1}, &spec);
    bool only_that_size = true;
    for (uint64_t bytes = 0; bytes <= 4 * layouts[i].bytes; bytes++) {
      call.fc.zero_points.bytes = bytes;
      const rt_status status = run(which);
      only_that_size &= bytes == layouts[i].bytes
                            ? status == RT_OK
                            : status == RT_INVALID_ARGUMENT &&
                                  strstr(rt_context_error(context), "fc: zero_points has");
    }
    CHECK(only_that_size);
    free_fc(NULL, &call.fc);
  }
  /* Each FC is held to its own type: 3 x 64 rows of 2 bytes, and 3 x 96 of one float16. */
  CHECK(moe.fc1.zero_points.bytes == 384 && moe.fc2.zero_points.bytes == 576);
  CHECK_REFUSED(QMOE, call.fc.zero_points.bytes = 288, INVALID, "fc1: zero_points has 288");
  CHECK_REFUSED(QMOE, call.fc2.zero_points.bytes = 288, INVALID, "fc2: zero_points has 288");
  CHECK_REFUSED(QMOE, call.fc2.zp_elem_size = 1, INVALID, "fc2: zp_elem_size is 1, expected 2");
}

static void set_rows(int64_t rows) {
  call.qmoe.tokens = call.matmul.rows = call.grouped.rows = rows;
}

static void test_tensors(operation which) {
  CHECK_REFUSED(which, SET_ALL(type, NONE), INVALID, "node: type is");
  CHECK_REFUSED(which, SET_ALL(type, RT_TYPE_INT64), UNSUPPORTED, "type is int64");
  CHECK_REFUSED(which, set_rows(-1), INVALID, "is -1, expected 0 to");
  CHECK_REFUSED(which, set_rows(INT64_C(1) + RT_MAX_ROWS), UNSUPPORTED, "is 2147483648");
  CHECK_REFUSED(which, set_rows(INT64_MAX), UNSUPPORTED, "expected 0 to 2147483647");
  CHECK_REFUSED(which, SET_ALL(input, NULL), INVALID, "input is NULL");
  CHECK_REFUSED(which, SET_ALL(output, NULL), INVALID, "output is NULL");
  CHECK_REFUSED(which, SET_ALL(input, (char *)input + 1), INVALID, "input is at");
  CHECK_REFUSED(which, SET_ALL(output, (char *)call.output + 1), INVALID, "output is at");
  CHECK_REFUSED(which,
                (SET_ALL(type, RT_TYPE_FLOAT32), SET_ALL(output, input + ROOM / 2),
                 SET_ALL(input, input + 1)),
                INVALID, "expected a multiple of 4");
  /* These would be neighbors in float16. */
  CHECK_REFUSED(which, (SET_ALL(type, RT_TYPE_FLOAT32), SET_ALL(output, input + TOKENS * HIDDEN)),
                INVALID, "output overlaps input");
  CHECK_REFUSED(which, (SET_ALL(name, NULL), SET_ALL(input, NULL)), INVALID, "input is NULL");

  /* One shared element is too many, but neighbors are fine. */
  uint16_t *middle = input + ROOM / 2;
  const int outputs = TOKENS * (which == QMOE ? HIDDEN : 2 * INTER);
  const int touching[] = {-outputs, TOKENS * HIDDEN};
  CHECK_REFUSED(which, SET_ALL(output, input), INVALID, "output overlaps input");
  for (int i = 0; i < 2; i++) {
    uint16_t *output = middle + touching[i];
    CHECK_REFUSED(which, (SET_ALL(input, middle), SET_ALL(output, output + (i ? -1 : 1))), INVALID,
                  "output overlaps input");
    CHECK((SET_ALL(input, middle), SET_ALL(output, output), run(which) == RT_OK));
  }

  set_up(which);
  set_rows(0);
  SET_ALL(input, NULL), SET_ALL(output, NULL);
  call.qmoe.router_logits = call.grouped.row_groups = NULL;
  CHECK(run(which) == RT_OK);
}

static void test_struct_sizes(operation which) {
  const uint32_t sizes[] = {sizeof call.qmoe, sizeof call.matmul, sizeof call.grouped};
  uint32_t *size = args_of(which);
  CHECK_REFUSED(which, *size = 0, INVALID, "has struct_size 0");
  CHECK_REFUSED(which, *size -= 1, INVALID, "has struct_size");
  CHECK_REFUSED(which, *size = UINT32_MAX, INVALID, "has struct_size 4294967295");
  CHECK_FAILS(run_with(which, NULL), RT_INVALID_ARGUMENT, "_args is NULL");

  /* An older caller's structs end before these fields, which would be refused. */
  set_up(which);
  call.fc.struct_size = offsetof(rt_fc, code_type);
  call.qmoe.struct_size = offsetof(rt_qmoe_args, fc3);
  call.fc.code_type = call.qmoe.use_sparse_mixer = -1;
  call.qmoe.fc3 = &call.fc;
  CHECK(run(which) == RT_OK && gave_first_output(which));
  CHECK_REFUSED(which, call.fc.struct_size = offsetof(rt_fc, bias), INVALID, "has struct_size 96");

  /* A newer caller is served as long as it leaves at zero what we do not know. */
  struct {
    rt_fc known;
    uint64_t added;
  } newer_fc = {.known = which == MATMUL ? padded_fc : moe.fc1};
  newer_fc.known.struct_size = sizeof newer_fc;
  set_up(which);
  call.qmoe.fc1 = call.matmul.fc = call.grouped.fc = &newer_fc.known;
  *size += 8;
  uint8_t *newer = memcpy(allocate(*size), size, sizes[which]);
  CHECK(run_with(which, newer) == RT_OK && gave_first_output(which));
  newer_fc.added = 1;
  CHECK_FAILS(run_with(which, newer), RT_UNSUPPORTED, "sets a field at byte 152");
  newer_fc.added = 0;
  newer[*size - 1] = 1;
  CHECK_FAILS(run_with(which, newer), RT_UNSUPPORTED, "_args sets a field at byte");
  free(newer);
}

static void test_qmoe(void) {
  rt_qmoe_args *args = &call.qmoe;
  CHECK_REFUSED(QMOE, args->experts = 0, INVALID, "experts is 0");
  CHECK_REFUSED(QMOE, args->experts = RT_MAX_EXPERTS + 1, UNSUPPORTED, "experts is 1025");
  CHECK_REFUSED(QMOE, args->experts++, INVALID, "fc1: weights has 9216 bytes, expected 4 times");
  CHECK_REFUSED(QMOE, args->top_k = 0, INVALID, "top_k is 0");
  CHECK_REFUSED(QMOE, args->top_k = EXPERTS + 1, INVALID, "at most the 3 experts");
  CHECK_REFUSED(QMOE, args->top_k = args->experts = RT_MAX_TOP_K + 1, UNSUPPORTED, "top_k is 33");
  CHECK_REFUSED(QMOE, args->router_type = RT_TYPE_UINT8, UNSUPPORTED, "router_type is uint8");
  CHECK_REFUSED(QMOE, args->normalize_routing_weights = -1, INVALID, "normalize_routing_weights");
  CHECK_REFUSED(QMOE, args->activation = 0, INVALID, "activation is 0");
  CHECK_REFUSED(QMOE, args->activation = 99, UNSUPPORTED, "activation is 99");
  CHECK_REFUSED(QMOE, args->activation_alpha = NAN, INVALID, "expected finite");
  CHECK_REFUSED(QMOE, args->activation_beta = INFINITY, INVALID, "expected finite");
  CHECK_REFUSED(QMOE, args->swiglu_limit = -1, INVALID, "swiglu_limit is -1");
  CHECK_REFUSED(QMOE, args->swiglu_limit = NAN, INVALID, "swiglu_limit");
  CHECK_REFUSED(QMOE, args->router_logits = NULL, INVALID, "router_logits is NULL");
  CHECK_REFUSED(QMOE, args->router_logits = call.output + 1, INVALID, "overlaps router_logits");
  CHECK_REFUSED(QMOE, args->fc2 = NULL, INVALID, "fc2 is NULL");
  CHECK_REFUSED(QMOE, args->fc2 = args->fc1, INVALID, "twice fc2's k");

  rt_fc narrow = random_fc(&(random_stream){1}, &(fc_spec){EXPERTS, HIDDEN - 2, .k = INTER});
  CHECK_REFUSED(QMOE, args->fc2 = &narrow, INVALID, "must be fc1's k, is 94, expected 96");
  free_fc(NULL, &narrow);
}

static void test_routing(void) {
  rt_qmoe_args *args = &call.qmoe;
  CHECK_REFUSED(QMOE, args->use_sparse_mixer = 2, UNSUPPORTED, "use_sparse_mixer is 2");
  CHECK_REFUSED(QMOE, args->use_sparse_mixer = args->top_k = 1, INVALID,
                "top_k, with use_sparse_mixer, is 1, expected 2");
  CHECK_REFUSED(QMOE, args->router_weights = logits, INVALID, "router_weights_type is none");
  CHECK_REFUSED(QMOE, (args->router_weights = logits, args->router_weights_type = PACKED),
                UNSUPPORTED, "router_weights_type is uint8");
  CHECK_REFUSED(QMOE, (args->router_weights = call.output, args->router_weights_type = HALF),
                INVALID, "output overlaps router_weights");
  CHECK_REFUSED(QMOE,
                (args->router_weights = input + 1, args->router_weights_type = RT_TYPE_FLOAT32),
                INVALID, "router_weights is at");
  CHECK_REFUSED(QMOE, (args->router_logits = input + 1, args->router_type = RT_TYPE_FLOAT32),
                INVALID, "router_logits is at");

  /* The mixer gives way to router weights, and its need for two experts with it. */
  args->use_sparse_mixer = args->top_k = 1;
  args->router_weights = logits;
  args->router_weights_type = HALF;
  CHECK(run(QMOE) == RT_OK);
}

static void test_activations(void) {
  rt_qmoe_args *args = &call.qmoe;
  rt_fc gate = random_fc(&(random_stream){1}, &(fc_spec){EXPERTS, INTER, HIDDEN}),
        short_rows = random_fc(&(random_stream){1}, &(fc_spec){EXPERTS, INTER, HIDDEN - 2}),
        spoiled = gate;
  spoiled.zp_elem_size = 1;
  CHECK_REFUSED(QMOE, args->fc3 = &gate, INVALID, "fc3 is set, expected NULL");
  CHECK_REFUSED(QMOE, args->activation = RT_ACTIVATION_SWIGLU_FC3, INVALID, "fc3 is NULL");
  CHECK_REFUSED(QMOE, args->activation = RT_ACTIVATION_IDENTITY + 1, UNSUPPORTED,
                "activation is 8");
  CHECK_REFUSED(QMOE, args->activation = RT_ACTIVATION_RELU, INVALID,
                "fc1's n, which must be fc2's k, is 64, expected 32");
#define USE_FC3(up)                                                                                \
  (args->activation = RT_ACTIVATION_SWIGLU_FC3, args->fc1 = &gate, args->fc3 = (up))
  CHECK_REFUSED(QMOE, USE_FC3(&moe.fc1), INVALID,
                "fc3's n, which must be fc1's, is 64, expected 32");
  CHECK_REFUSED(QMOE, USE_FC3(&short_rows), INVALID,
                "fc3's k, which must be fc1's, is 94, expected 96");
  CHECK_REFUSED(QMOE, USE_FC3(&spoiled), INVALID, "fc3: zp_elem_size is 1, expected 0");
  CHECK_REFUSED(QMOE, (USE_FC3(&gate), args->swiglu_limit = -1), INVALID, "swiglu_limit is -1");

  /* Only SwiGLU reads its constants. */
  USE_FC3(&gate);
  args->activation = RT_ACTIVATION_SILU;
  CHECK(run(QMOE) == RT_OK);
  uint16_t expected[TOKENS * HIDDEN];
  memcpy(expected, call.output, sizeof expected);
  args->activation_alpha = args->activation_beta = args->swiglu_limit = NAN;
  CHECK(run(QMOE) == RT_OK && memcmp(expected, call.output, sizeof expected) == 0);
  free_fc(NULL, &gate);
  free_fc(NULL, &short_rows);
}

static void test_grouped(void) {
  rt_grouped_matmul_args *args = &call.grouped;
  CHECK_REFUSED(GROUPED, args->groups = 0, INVALID, "groups is 0");
  CHECK_REFUSED(GROUPED, args->groups = RT_MAX_EXPERTS + 1, UNSUPPORTED, "groups is 1025");
  CHECK_REFUSED(GROUPED, args->row_groups = NULL, INVALID, "row_groups is NULL");
  CHECK_REFUSED(GROUPED, args->row_groups = (void *)call.output, INVALID, "overlaps row_groups");
}

static void test_without_context(void) {
  rt_context *working = context, *failed = NULL;
  const rt_context_options options = {.struct_size = sizeof options, .backend = "?"};
  CHECK(rt_context_create(&options, &failed) == RT_INVALID_ARGUMENT);
  for (int i = 0; i < 2 * OPERATIONS; i++) {
    context = i % 2 ? failed : NULL;
    set_up(i / 2);
    CHECK(run(i / 2) == RT_INVALID_ARGUMENT && left_output_alone());
  }
  rt_context_destroy(failed);
  context = working;
}

int main(void) {
  const rt_context_options options = {.struct_size = sizeof options, .backend = "cpu"};
  const rt_status created = rt_context_create(&options, &context);
  require(context, created);
  random_stream random = {5};
  moe = random_layer(&random,
                     &(layer_spec){HIDDEN, INTER, EXPERTS, 2, 32, {PACKED, HALF}, .bias = true});
  padded_fc = random_fc(&random, &(fc_spec){1, 2 * INTER, HIDDEN, 64, PACKED, true, true});
  input = random_normal_halves(&random, ROOM, 1);
  logits = random_normal_halves(&random, TOKENS * EXPERTS, 1);
  for (operation which = 0; which < OPERATIONS; which++) {
    set_up(which);
    CHECK(run(which) == RT_OK && !left_output_alone());
    memcpy(first_outputs[which], call.output, sizeof call.output);
  }

  for (operation which = 0; which < OPERATIONS; which++) {
    test_fc(which);
    test_float_codes(which, MXFP4);
    test_float_codes(which, NVFP4);
    test_float_codes(which, FP8_BLOCKS);
    if (which != MATMUL) test_float_codes(which, FP8); /* MatMulNBits needs a block size. */
    test_block_index(which);
    test_tensors(which);
    test_struct_sizes(which);
  }
  test_zero_point_sizes();
  test_qmoe();
  test_routing();
  test_activations();
  test_grouped();
  test_without_context();

  free(logits);
  free(input);
  free_fc(NULL, &padded_fc);
  free_layer(NULL, &moe);
  rt_context_destroy(context);
  return report_checks();
}
