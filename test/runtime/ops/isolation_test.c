/* A token's bits: they repeat, a bad neighbor leaves them alone, and in batch-invariant mode they
 * do not depend on the batch. isolation_test BACKEND */
#include <fenv.h>
#include <math.h>

#include "mirrors.h"

enum { BF16 = RT_TYPE_BFLOAT16, F32 = RT_TYPE_FLOAT32, PACKED = RT_TYPE_UINT8, BAD_TOKEN = 1 };

static const layer_spec layers[] = {
    {.zp_types = {PACKED, RT_TYPE_FLOAT16}, .bias = true},
    {.weights = MXFP4, .type = BF16, .unnormalized = true},
    {.weights = INT8,
     .fc3 = true,
     .activation = RT_ACTIVATION_GELU,
     .scale_types = {F32},
     .logit_type = F32},
    {.type = F32},
};

/* Runs all tokens in calls of so many, over an output of NaNs, and returns a copy of the result. */
static char *run_in_calls_of(const batch *all, int64_t count) {
  memset(all->output.host, 0xFF, all->output.bytes);
  push(&all->output);
  for (int64_t first = 0; first < all->tokens; first += count)
    enqueue_tokens(all, first, count < all->tokens - first ? count : all->tokens - first);
  pull(&all->output);
  return memcpy(allocate(all->output.bytes), all->output.host, all->output.bytes);
}

static void check_repeats(const batch *all, int64_t count, const char *expected) {
  char *found = run_in_calls_of(all, count);
  CHECK(memcmp(found, expected, all->output.bytes) == 0);
  free(found);
}

/* The caller's thread shares the work with threads that do not have its mode. */
static void check_repeats_under_other_rounding(const batch *all, int64_t tokens) {
  fesetround(FE_UPWARD);
  char *rounded_up = run_in_calls_of(all, tokens);
  check_repeats(all, tokens, rounded_up);
  CHECK(fegetround() == FE_UPWARD);
  fesetround(FE_TONEAREST);
  free(rounded_up);
}

static void check_bad_token(const batch *all, const mirror *tensor, double value,
                            const char *clean) {
  const int64_t width = tensor == &all->input ? all->host.spec.hidden : all->host.spec.experts;
  const size_t row = all->output.bytes / (size_t)all->tokens, after = (BAD_TOKEN + 1) * row;
  void *kept = memcpy(allocate(tensor->bytes), tensor->host, tensor->bytes);
  for (int64_t i = 0; i < width; i += 2)
    store_number(tensor->type, tensor->host, BAD_TOKEN * width + i, value);
  push(tensor);
  char *found = run_in_calls_of(all, all->tokens);
  CHECK(memcmp(found, clean, BAD_TOKEN * row) == 0);
  CHECK(memcmp(found + after, clean + after, all->output.bytes - after) == 0);
  memcpy(tensor->host, kept, tensor->bytes);
  push(tensor);
  free(found);
  free(kept);
}

static void test_layer(const layer_spec *spec, int64_t tokens, bool batch_invariant) {
  batch all = random_batch(spec, tokens);
  char *clean = run_in_calls_of(&all, tokens);
  CHECK(is_right(&all, 0) && is_right(&all, tokens - 1));
  check_repeats(&all, tokens, clean);
  for (int64_t count = 1; batch_invariant && count < tokens; count = 4 * count + 1)
    check_repeats(&all, count, clean);
  if (strcmp(rt_context_describe(context)->backend, "cpu") == 0)
    check_repeats_under_other_rounding(&all, tokens);
  check_bad_token(&all, &all.input, INFINITY, clean);
  check_bad_token(&all, &all.input, NAN, clean);
  /* These also change which tokens share an expert. */
  if (batch_invariant) check_bad_token(&all, &all.logits, NAN, clean);
  free(clean);
  free_batch(&all);
}

int main(int argc, char **argv) {
  if (argc != 2) return EXIT_FAILURE;
  const bool simulated = strncmp(argv[1], "sim", 3) == 0,
             on_gpu = !simulated && strcmp(argv[1], "cpu") != 0;
  for (int invariant = 0; invariant < 2; invariant++) {
    open_or_skip(argv[1], invariant);
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++) {
      layer_spec spec = layers[i];
      if (spec.weights == MXFP4 && !RT_WITH_FP4) {
        puts("skipped MXFP4: the build left it out");
        continue;
      }
      spec.hidden = on_gpu ? 1440 : simulated ? 32 : 288;
      spec.inter = on_gpu ? 544 : 32;
      spec.experts = simulated ? 3 : 7;
      spec.top_k = 2;
      spec.block_size = 32;
      if (!invariant) test_layer(&spec, 3, invariant);
      test_layer(&spec, on_gpu ? 1500 : simulated ? (i ? 7 : 35) : 400, invariant);
    }
    rt_context_destroy(context);
  }
  return report_checks();
}
