#include "options.h"

#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"
#include "command_line.h"
#include "device_options.h"

static const char usage[] =
    "Usage: hip-bench [OPTION]...\n"
    "Checks QMoE layers with random weights, then prints the time of one layer.\n"
    "With --tune, finds and stores the fastest kernel for each layer and count of tokens.\n"
    "With --decoder, prints the tokens a second of a compiled decoder.\n";

/* Those up to --decoder are for both uses, the last for a decoder, and the others for layers. */
enum { DECODER_ROWS = 3 };
static const option_row rows[] = {
    {"--csv", NULL, "print comma-separated values", 0},
    DEVICE_OPTION_ROWS,
    {"--batch-invariant", NULL, "time the mode in which a token's bits ignore its batch", 0},
    {"--repeat", "N", "take the median of N runs; 15 by default, 5 with --decoder or --tune", 0},
    {"--host-bandwidth", NULL, "only measure how fast all cores read host memory", 0},
    {"--decoder", "MODEL.so", "time this decoder, in place of layers", 0},
    {"--tune", NULL, "time every kernel, and store the best for the runtime to use", 0},
    {"--models", "LIST",
     "gpt-oss-20b,qwen3-30b-a3b,mixtral-8x7b by default; also\n"
     "gpt-oss-120b, qwen3.5-35b-a3b, granite-3.1-1b-a400m,\n"
     "or HIDDENxINTERxEXPERTSxTOPK",
     0},
    {"--tokens", "LIST", "1,8,64,512,4096 by default, and more with --tune; 1-32 is a range", 0},
    {"--weights", "FORMAT",
     "int4 by default; int2, int3, int8, mxfp4, nvfp4, fp8, fp8-blocks, fp8-rows", 0},
    {"--type", "TYPE", "of activations: float16 (the default), bfloat16 or float32", 0},
    {"--scale-type", "TYPE", "that of activations by default", 0},
    {"--logit-type", "TYPE", "likewise", 0},
    {"--block-size", "N", "32 by default, 128 for fp8-blocks; 0 is one scale a row", 0},
    {"--zero-points", "KIND", "none (the default), packed or a TYPE", 0},
    {"--bias", NULL, "give each FC a bias", 0},
    {"--fc3", NULL, "take silu(FC1) * FC3 in place of SwiGLU", 0},
    {"--skewed", NULL, "route every token to expert 0, among others", 0},
    {"--routing", "FILE.npy", "route by these logits, [layers, tokens, experts], and not at random",
     0},
    {"--prefill", "N", "the tokens of a decoder's timed prompt; 2048 by default", 0},
    {"--context", "N", "the tokens before its 128 timed steps; 512 by default", 0},
    {"--draft-tokens", "N", "time speculative decoding instead, with drafts of up to N tokens", 0},
    {0}};

enum { MOST_TOKENS = 1 << 20, MOST_TUNED_TOKENS = 4096 };

#define FORMAT_CHOICE(id, name, ...) {name, id},
static const choice weight_formats[] = {RT_WEIGHT_FORMATS(FORMAT_CHOICE){0}};
static const choice zero_point_kinds[] = {
    {"none", RT_TYPE_NONE},         {"packed", RT_TYPE_UINT8},    {"float16", RT_TYPE_FLOAT16},
    {"bfloat16", RT_TYPE_BFLOAT16}, {"float32", RT_TYPE_FLOAT32}, {0}};
static const choice *const float_types = zero_point_kinds + 2;

static const model known_models[] = {
    {"gpt-oss-20b", 2880, 2880, 32, 4},     {"qwen3-30b-a3b", 2048, 768, 128, 8},
    {"mixtral-8x7b", 4096, 14336, 8, 2},    {"gpt-oss-120b", 2880, 2880, 128, 4},
    {"qwen3.5-35b-a3b", 2048, 512, 256, 8}, {"granite-3.1-1b-a400m", 1024, 512, 32, 8},
};

/* Reads a number that ends the text or is followed by the separator, and steps past both. */
static bool read_number(const char **text, char separator, int64_t least, int64_t most,
                        int64_t *number) {
  char *end = NULL;
  *number = strtoll(*text, &end, 10);
  const bool valid = end != *text && *number >= least && *number <= most &&
                     (!*end || (*end == separator && end[1]));
  *text = end + (valid && *end);
  return valid;
}

static model parse_model(const char *name) {
  for (size_t i = 0; i < sizeof known_models / sizeof *known_models; i++)
    if (strcmp(name, known_models[i].name) == 0) return known_models[i];
  model own = {.name = name};
  const char *rest = name;
  if (read_number(&rest, 'x', 2, RT_MAX_MATRIX_SIDE, &own.hidden) &&
      read_number(&rest, 'x', 2, RT_MAX_MATRIX_SIDE, &own.inter) &&
      read_number(&rest, 'x', 1, RT_MAX_EXPERTS, &own.experts) &&
      read_number(&rest, '\0', 1, rt_min(own.experts, RT_MAX_TOP_K), &own.top_k) &&
      own.hidden % 2 == 0 && own.inter % 2 == 0)
    return own;
  refuse("--models is '%s', expected a known name, or HIDDENxINTERxEXPERTSxTOPK with even sides",
         name);
}

static void parse_models(char *list, options *chosen) {
  chosen->model_count = 0;
  for (const char *name; (name = strsep(&list, ","));) {
    if (chosen->model_count == MOST_LISTED)
      refuse("--models is too long, expected at most 256 models");
    chosen->models[chosen->model_count++] = parse_model(name);
  }
}

static void parse_tokens(char *list, options *chosen) {
  chosen->token_count = 0;
  for (const char *item; (item = strsep(&list, ","));) {
    const char *rest = item;
    int64_t first = 0, last = 0;
    if (!read_number(&rest, '-', 1, MOST_TOKENS, &first) ||
        (*rest && !read_number(&rest, '\0', first, MOST_TOKENS, &last)))
      refuse("--tokens is '%s', expected a count from 1 to 1048576, or a range of them", item);
    for (int64_t count = first; count <= rt_max(first, last); count++) {
      if (chosen->token_count == MOST_LISTED)
        refuse("--tokens is too long, expected at most 256 counts");
      chosen->tokens[chosen->token_count++] = count;
    }
  }
}

static void require_format(bool applies, const char *option, const char *formats) {
  if (!applies) refuse("%s applies only to %s weights", option, formats);
}

static layer_spec parse_format(void) {
  layer_spec format = {.weights = option_choice("--weights", weight_formats, INT4),
                       .type = option_choice("--type", float_types, RT_TYPE_NONE),
                       .logit_type = option_choice("--logit-type", float_types, RT_TYPE_NONE),
                       .bias = has_option("--bias"),
                       .fc3 = has_option("--fc3")};
  if (format.fc3) format.activation = RT_ACTIVATION_SILU;
  for (int fc = 0; fc < 3; fc++) {
    format.scale_types[fc] = option_choice("--scale-type", float_types, RT_TYPE_NONE);
    format.zp_types[fc] = option_choice("--zero-points", zero_point_kinds, RT_TYPE_NONE);
  }
  const bool integer = !rt_weight_formats[format.weights].code_type;
  const bool is_blocked = rt_weight_formats[format.weights].block_size == RT_ANY_BLOCK;
  const bool square = format.weights == FP8_BLOCKS;
  format.block_size = option_number("--block-size", 0, RT_MAX_MATRIX_SIDE, square ? 128 : 32);
  if (format.zp_types[0]) require_format(integer, "--zero-points", "integer");
  if (format.scale_types[0])
    require_format(is_blocked, "--scale-type", "integer, fp8-blocks and fp8-rows");
  if (has_option("--block-size"))
    require_format(is_blocked, "--block-size", "integer, fp8-blocks and fp8-rows");
  if (!format.block_size) require_format(integer, "--block-size 0", "integer");
  return format;
}

/* 1, 2, 3, 4, 6, 8, 12 and so on, which leaves no count far from one that was timed. */
static void choose_tuning_tokens(options *chosen) {
  chosen->token_count = 0;
  for (int64_t count = 1; count <= MOST_TUNED_TOKENS; count *= 2) {
    if (count > 2) chosen->tokens[chosen->token_count++] = count / 4 * 3;
    chosen->tokens[chosen->token_count++] = count;
  }
}

layer_spec spec_for(const options *chosen, const model *shape) {
  layer_spec spec = chosen->format;
  spec.hidden = shape->hidden;
  spec.inter = shape->inter;
  spec.experts = shape->experts;
  spec.top_k = shape->top_k;
  return spec;
}

int64_t most_tokens(const options *chosen) {
  int64_t most = 0;
  for (int i = 0; i < chosen->token_count; i++) most = rt_max(most, chosen->tokens[i]);
  return most;
}

static void refuse_beside_bandwidth(void) {
  for (size_t i = 0; i + 1 < sizeof rows / sizeof *rows; i++)
    if (has_option(rows[i].name) && !strstr("--csv --repeat --host-bandwidth", rows[i].name))
      refuse("--host-bandwidth takes no %s", rows[i].name);
}

options parse_options(int argc, char **argv) {
  read_command_line(argc, argv, usage, rows, "hip-bench " ONNX_TO_HIP_VERSION);
  if (has_option("")) refuse("an argument is '%s', expected only options", option_text("", NULL));
  if (has_option("--host-bandwidth")) refuse_beside_bandwidth();
  const bool decodes = has_option("--decoder");
  size_t i = 0;
  while (strcmp(rows[i].name, "--decoder") != 0) i++;
  while (rows[++i].name)
    if (has_option(rows[i].name) && decodes == (i + DECODER_ROWS + 1 < sizeof rows / sizeof *rows))
      refuse("%s applies only %s --decoder", rows[i].name, decodes ? "without" : "with");
  options chosen = {.device = read_device_options(),
                    .decoder = option_text("--decoder", NULL),
                    .context = option_number("--context", 1, MOST_TOKENS, 512),
                    .prefill = option_number("--prefill", 1, MOST_TOKENS, 2048),
                    .draft_tokens = option_number("--draft-tokens", 1, RT_MAX_DRAFT_TOKENS, 0),
                    .routing = option_text("--routing", NULL),
                    .host_bandwidth = has_option("--host-bandwidth"),
                    .csv = has_option("--csv"),
                    .skewed = has_option("--skewed"),
                    .tune = has_option("--tune"),
                    .format = parse_format(),
                    .repeats = (int32_t)option_number("--repeat", 1, 100000,
                                                      decodes || has_option("--tune") ? 5 : 15),
                    .models = {known_models[0], known_models[1], known_models[2]},
                    .model_count = 3,
                    .tokens = {1, 8, 64, 512, 4096},
                    .token_count = 5};
  if (chosen.tune && (chosen.device.batch_invariant || chosen.skewed))
    refuse("--tune is for usual layers, so it takes neither --batch-invariant nor --skewed");
  if (chosen.routing && (chosen.tune || chosen.skewed))
    refuse("--routing goes with neither --tune nor --skewed");
  if (chosen.draft_tokens && has_option("--prefill"))
    refuse("--draft-tokens times no prompt, so it takes no --prefill");
  if (chosen.tune) choose_tuning_tokens(&chosen);
  char *list = NULL;
  for (int at = 0; (list = next_value("--models", &at));) parse_models(list, &chosen);
  for (int at = 0; (list = next_value("--tokens", &at));) parse_tokens(list, &chosen);
  return chosen;
}
