/* The operators around QMoE, as a compiled model calls them. Not for users.
 *
 * Like the structs of runtime.h, these only grow at their ends. Every type is an rt_type, every
 * tensor is dense and on the device, and an absent one is NULL. A name starts each error message.
 */
#ifndef ONNX_TO_HIP_PROGRAM_OPS_H
#define ONNX_TO_HIP_PROGRAM_OPS_H

#include "onnx-to-hip/program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* With s = input + skip + bias in float32, and m its row's mean if centered, else 0:
 *
 *   output = (s - m) / sqrt(mean((s - m)^2) + epsilon) * gain + shift */
typedef struct rt_norm_args {
  uint32_t struct_size;
  int32_t type; /* A float type, of all but gain and shift. */
  const char *name;
  int64_t rows, width;
  int64_t skip_rows;               /* Divides rows. The skip repeats. */
  const void *input, *skip, *bias; /* The last two are optional. */
  const void *gain, *shift;        /* [width]. The shift is optional. */
  void *output;
  void *sum;         /* Optional: gets s. */
  int32_t gain_type; /* And the shift's. */
  int32_t centered;
  float epsilon;
  int32_t reserved;
} rt_norm_args;

/* Floats are computed in float32, and integers in int64. */
typedef enum rt_map_function {
  RT_MAP_CAST = 1,      /* a, between any of the float types, int32 and int64. */
  RT_MAP_ADD = 2,       /* a + b */
  RT_MAP_SUB = 3,       /* a - b */
  RT_MAP_MUL = 4,       /* a * b */
  RT_MAP_SIGMOID = 5,   /* Of a; floats only. */
  RT_MAP_GATED_ADD = 6, /* a + b * c; floats only. */
} rt_map_function;

enum { RT_MAP_INPUTS = 3 };

/* An elementwise function of inputs that broadcast as NumPy's do. */
typedef struct rt_map_args {
  uint32_t struct_size;
  int32_t function; /* An rt_map_function. */
  const char *name;
  int32_t input_type, output_type; /* They differ only in a cast. */
  int32_t rank, reserved;
  const void *inputs[RT_MAP_INPUTS];
  /* [rank] each, with leading ones as needed. A size is the output's or 1; any other is an error.
   */
  const int64_t *input_shapes[RT_MAP_INPUTS];
  void *output;
  const int64_t *output_shape;
} rt_map_args;

typedef enum rt_axis_function {
  RT_AXIS_SUM = 1,     /* Gives [outer, inner]. A float type, int32 or int64. */
  RT_AXIS_SOFTMAX = 2, /* Gives the input's shape. A float type. */
} rt_axis_function;

/* A function along the middle axis of [outer, length, inner]. */
typedef struct rt_axis_args {
  uint32_t struct_size;
  int32_t function; /* An rt_axis_function. */
  const char *name;
  int32_t type, reserved;
  int64_t outer, length, inner;
  const void *input;
  void *output;
} rt_axis_args;

/* output[o, i] = table[o, indices[i]] for a table [outer, length, inner]. A negative index counts
 * from the end, and one that is out of range is an error.
 *
 * With bits, the table holds codes of that many bits, packed without padding and from the low bits.
 * Its last axis, of row_width codes, has a scale for each block. A weight is (code - zero point) *
 * scale. Zero points are packed likewise, zp_pitch codes to a row. */
typedef struct rt_gather_args {
  uint32_t struct_size;
  int32_t type; /* Of the output, and of the table or its scales. */
  const char *name;
  int64_t outer, length, inner, index_count;
  const void *table, *indices;
  void *output;
  int32_t index_type;         /* int32 or int64. */
  int32_t bits;               /* 0, 2, 4 or 8. */
  int32_t is_signed;          /* Codes and zero points are in two's complement. */
  int32_t default_zero_point; /* For a table without zero points. */
  int64_t row_width;          /* Divides inner. */
  int64_t block_size, zp_pitch;
  const void *scales, *zero_points;
} rt_gather_args;

/* output[b] = left[b] * right[b]: [rows, k] times [k, n], of one float type. */
typedef struct rt_dense_args {
  uint32_t struct_size;
  int32_t type;
  const char *name;
  int64_t batch, rows, k, n;
  const void *left, *right;
  void *output;
} rt_dense_args;

/* Brings a few integers from the host, such as a shape, to the device. */
typedef struct rt_fill_args {
  uint32_t struct_size;
  int32_t type; /* int32 or int64. */
  const char *name;
  int64_t count;         /* At most RT_MAX_RANK. */
  const int64_t *values; /* In host memory. */
  void *output;
} rt_fill_args;

/* com.microsoft::GroupQueryAttention. A sequence's new tokens start at position
 * max(last_positions[b] + 1 - length, 0), and each sees itself and what lies before it. */
typedef struct rt_attention_args {
  uint32_t struct_size;
  int32_t type; /* A float type, of all but the two integer tensors. */
  const char *name;
  int64_t batch, length, past_length;
  int64_t heads, kv_heads, head_size;
  /* [batch, length, heads or kv_heads, head_size]. Without key and value, a token's query heads are
   * followed by its key heads, and those by its value heads. */
  const void *query, *key, *value;
  /* [batch, kv_heads, past_length, head_size], and the same with length more. Where the two are
   * one buffer, it has the shape of the second, and only the new tokens are written. */
  const void *past_key, *past_value;
  void *present_key, *present_value;
  const int32_t *last_positions; /* [batch]: seqlens_k. */
  const int32_t *total_length;   /* Optional: a value that must be past_length + length. */
  const void *cosines, *sines;   /* Optional: [rotary_positions, rotary_width / 2]. */
  int64_t rotary_positions, rotary_width;
  const void *sinks; /* Optional: for each head, a logit that only joins the softmax's sum. */
  void *output;      /* [batch, length, heads, head_size] */
  int64_t window;    /* The most tokens that one sees, itself included. 0 is no limit. */
  float scale;       /* 0 is 1 / sqrt(head_size). */
  float softcap;     /* Unless 0, a logit is softcap * tanh(logit / softcap). */
  int32_t rotary_interleaved; /* Neighbors turn together, and else the width's two halves. */
  int32_t smooth_softmax;     /* Without sinks, each head has one of 0. */
  /* Optional: [mask_rows, mask_width], whose rows were summed for last_positions. It is only
   * checked, since a sum loses where the zeros were. docs/decoder-operators.md has the rule. */
  const void *mask;
  int64_t mask_rows, mask_width;
  int32_t mask_type, reserved;
} rt_attention_args;

static_assert(sizeof(rt_norm_args) == 112 && sizeof(rt_map_args) == 96 &&
                  sizeof(rt_axis_args) == 64 && sizeof(rt_gather_args) == 128 &&
                  sizeof(rt_dense_args) == 72 && sizeof(rt_fill_args) == 40 &&
                  sizeof(rt_attention_args) == 240,
              "compiled models depend on these layouts");

rt_status rt_op_norm(rt_context *context, const rt_norm_args *args);
rt_status rt_op_map(rt_context *context, const rt_map_args *args);
rt_status rt_op_axis(rt_context *context, const rt_axis_args *args);
rt_status rt_op_gather(rt_context *context, const rt_gather_args *args);
rt_status rt_op_dense(rt_context *context, const rt_dense_args *args);
rt_status rt_op_fill(rt_context *context, const rt_fill_args *args);
rt_status rt_op_attention(rt_context *context, const rt_attention_args *args);

#ifdef __cplusplus
}
#endif
#endif
