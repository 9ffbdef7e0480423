/* Sizes and counts that only a real GPU gets through: large_test BACKEND */
#include <sys/resource.h>

#include "mirrors.h"

#define MIB (INT64_C(1) << 20)

/* The largest block that the device still gives out, to within 2 MiB. */
static int64_t free_bytes(void) {
  int64_t fits = 0;
  for (int64_t step = MIB << 18; step >= 2 * MIB; step /= 2) {
    void *block = NULL;
    if (rt_device_alloc(context, (uint64_t)(fits + step), &block) == RT_OK) fits += step;
    rt_device_free(context, block);
  }
  return fits;
}

static int64_t peak_host_bytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * INT64_C(1024);
}

/* Token counts for GEMV and for WMMA take turns. */
static void make_calls(const batch *all, int64_t calls) {
  for (int64_t call = 0; call < calls; call++)
    enqueue_tokens(all, 0, call % 2 ? 1 : 1 + call % all->tokens);
  require(context, rt_context_synchronize(context));
}

static void test_memory_stays_flat(void) {
  batch all = random_batch(&(layer_spec){256, 256, 8, 2, 32}, 100);
  make_calls(&all, 10000);
  const int64_t device = free_bytes(), host = peak_host_bytes();
  make_calls(&all, 100000);
  const int64_t host_growth = peak_host_bytes() - host, device_growth = device - free_bytes();
  printf("100000 calls: the device's memory grew by %lld bytes, the host's by %lld\n",
         (long long)device_growth, (long long)host_growth);
  CHECK(device_growth <= 0 && host_growth < MIB);
  free_batch(&all);
}

/* DeepSeek-V3's layer. FC1's last expert lies past 2^31 bytes in int4, and past 2^32 in int8. */
static void test_last_expert(weight_format weights) {
  const layer_spec spec = {
      7168, 2048, 256, 8, 32, .zp_types = {RT_TYPE_UINT8}, .bias = true, .weights = weights};
  batch all = random_batch(&spec, 4096);
  for (int64_t token = 0; token < all.tokens; token++)
    store_number(all.logits.type, all.logits.host, (token + 1) * spec.experts - 1, 9);
  push(&all.logits);
  for (int64_t count = 1; count <= all.tokens; count *= 64) {
    enqueue_tokens(&all, 0, count);
    pull(&all.output);
    CHECK(is_right(&all, count - 1));
  }
  free_batch(&all);
}

/* gpt-oss-20b's layer, with tokens on both sides of each chunk's edge. */
static void test_many_tokens(void) {
  batch all = random_batch(&(layer_spec){2880, 2880, 32, 4, 32}, 65536);
  enqueue_tokens(&all, 0, all.tokens);
  pull(&all.output);
  for (int64_t edge = 0; edge < all.tokens; edge += 8192)
    CHECK(is_right(&all, edge) && is_right(&all, edge + 8191));
  free_batch(&all);
}

int main(int argc, char **argv) {
  if (argc != 2) return EXIT_FAILURE;
  open_or_skip(argv[1], false);
  if (free_bytes() < 15000 * MIB) skip("it needs 15 GB on the GPU, and as much on the host");
  test_memory_stays_flat();
  test_last_expert(INT4);
  test_last_expert(INT8);
  test_many_tokens();
  rt_context_destroy(context);
  return report_checks();
}
