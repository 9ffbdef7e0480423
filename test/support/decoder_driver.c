/* Lets the Python tests call rt_decoder in a process of its own, as sanitizers need.
 *
 *   decoder_driver MODEL.so BACKEND BATCH CAPACITY
 *
 * Reads int64 words: STEP, count, whether counts are given, the ids, then the counts; or REWIND,
 * sequence, length. Each answer is a line with the status and any message, then the lengths, and
 * after a good step the best tokens and the logits, all in binary. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "onnx-to-hip/decoder.h"

enum { STEP = 1, REWIND = 2 };

static rt_context *context;

static void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(1);
}

static void check(rt_status status) {
  if (status != RT_OK) fail(rt_context_error(context));
}

static int64_t *read_words(size_t count) {
  int64_t *words = calloc(count + 1, sizeof *words);
  if (fread(words, sizeof *words, count, stdin) != count) fail("the command is cut short");
  return words;
}

static void answer(rt_status status, const rt_decoder_info *info) {
  printf("%d %s\n", status, status == RT_OK ? "" : rt_context_error(context));
  fwrite(info->lengths, sizeof *info->lengths, info->batch, stdout);
}

static void step(rt_decoder *decoder, int64_t count, int64_t has_counts) {
  const rt_decoder_info *info = rt_decoder_describe(decoder);
  size_t batch = info->batch, logit_count = batch * info->vocabulary;
  int64_t *words = read_words(batch * (count + has_counts));
  rt_step_args args = {.struct_size = sizeof args,
                       .count = count,
                       .token_ids = words,
                       .counts = has_counts ? words + batch * count : NULL,
                       .logits = malloc(logit_count * sizeof(float)),
                       .best_tokens = malloc(batch * sizeof(int64_t))};
  rt_status status = rt_decoder_step(decoder, &args);
  answer(status, info);
  if (status == RT_OK) {
    fwrite(args.best_tokens, sizeof(int64_t), batch, stdout);
    fwrite(args.logits, sizeof(float), logit_count, stdout);
  }
  free(args.best_tokens);
  free(args.logits);
  free(words);
}

int main(int argc, char **argv) {
  if (argc != 5) fail("usage: decoder_driver MODEL.so BACKEND BATCH CAPACITY");
  void *library = dlopen(argv[1], RTLD_NOW);
  if (!library) fail(dlerror());
  const rt_program *(*program)(void) = dlsym(library, "onnx_to_hip_program");

  rt_context_options device = {.struct_size = sizeof device, .backend = argv[2]};
  check(rt_context_create(&device, &context));
  rt_model *model;
  check(rt_model_create(context, program(), &model));
  rt_decoder_options options = {
      .struct_size = sizeof options, .batch = atoi(argv[3]), .capacity = atoll(argv[4])};
  rt_decoder *decoder;
  check(rt_decoder_create(model, &options, &decoder));
  const rt_decoder_info *info = rt_decoder_describe(decoder);
  printf("%lld\n", (long long)info->vocabulary);

  int64_t command[3];
  while (fflush(stdout) == 0 && fread(command, sizeof command, 1, stdin) == 1) {
    if (command[0] == STEP) step(decoder, command[1], command[2]);
    if (command[0] == REWIND)
      answer(rt_decoder_rewind(decoder, (int32_t)command[1], command[2]), info);
  }
  rt_decoder_destroy(decoder);
  rt_model_destroy(model);
  rt_context_destroy(context);
  return 0;
}
