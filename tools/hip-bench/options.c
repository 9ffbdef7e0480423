#include "options.h"

#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

static const char usage[] =
    "Usage: hip-bench [OPTION]...\n"
    "Checks QMoE layers with random weights, then prints the time of one layer.\n"
    "With --decoder, prints the tokens a second of a compiled decoder.\n"
    "\n"
    "  --csv                 print comma-separated values\n"
    "  --backend NAME        auto (the default), amd, nvidia or cpu\n"
    "  --models LIST         gpt-oss-20b,qwen3-30b-a3b,mixtral-8x7b by default; also\n"
    "                        gpt-oss-120b, qwen3.5-35b-a3b, or HIDDENxINTERxEXPERTSxTOPK\n"
    "  --tokens LIST         1,8,64,512,4096 by default; 1-32 is a range\n"
    "  --weights FORMAT      int4 (the default), int2, int8, mxfp4, nvfp4, fp8 or fp8-blocks\n"
    "  --type TYPE           of activations: float16 (the default), bfloat16 or float32\n"
    "  --scale-type TYPE     that of activations by default\n"
    "  --logit-type TYPE     likewise\n"
    "  --block-size N        32 by default, 128 for fp8-blocks; 0 is one scale a row\n"
    "  --zero-points KIND    none (the default), packed or a TYPE\n"
    "  --bias                give each FC a bias\n"
    "  --fc3                 take silu(FC1) * FC3 in place of SwiGLU\n"
    "  --skewed              route every token to expert 0, among others\n"
    "  --batch-invariant     time the mode in which a token's bits do not depend on its batch\n"
    "  --repeat N            take the median of N runs; 15 by default, or 5 with --decoder\n"
    "  --decoder MODEL.so    time this decoder, in place of layers\n"
    "  --prefill N           the tokens of its timed prompt; 2048 by default\n"
    "  --context N           the tokens before its 128 timed steps; 512 by default\n"
    "  --help, --version\n";

enum { MOST_TOKENS = 1 << 20 };

typedef struct choice {
  const char *name;
  int32_t value;
} choice;

static const choice weight_formats[] = {{"int2", INT2},
                                        {"int4", INT4},
                                        {"int8", INT8},
                                        {"mxfp4", MXFP4},
                                        {"nvfp4", NVFP4},
                                        {"fp8", FP8},
                                        {"fp8-blocks", FP8_BLOCKS},
                                        {0}};
static const choice zero_point_kinds[] = {
    {"none", RT_TYPE_NONE},         {"packed", RT_TYPE_UINT8},    {"float16", RT_TYPE_FLOAT16},
    {"bfloat16", RT_TYPE_BFLOAT16}, {"float32", RT_TYPE_FLOAT32}, {0}};
static const choice *const float_types = zero_point_kinds + 2;

static const model known_models[] = {
    {"gpt-oss-20b", 2880, 2880, 32, 4},     {"qwen3-30b-a3b", 2048, 768, 128, 8},
    {"mixtral-8x7b", 4096, 14336, 8, 2},    {"gpt-oss-120b", 2880, 2880, 128, 4},
    {"qwen3.5-35b-a3b", 2048, 512, 256, 8},
};

static _Noreturn void refuse(const char *option, const char *found, const char *expected) {
  fprintf(stderr, "hip-bench: %s is \"%s\", expected %s\n", option, found, expected);
  exit(1);
}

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

static int64_t parse_number(const char *option, const char *text, int64_t least, int64_t most) {
  int64_t number = 0;
  const char *rest = text;
  if (read_number(&rest, '\0', least, most, &number)) return number;
  char expected[64];
  snprintf(expected, sizeof expected, "%" PRId64 " to %" PRId64, least, most);
  refuse(option, text, expected);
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
  refuse("--models", name, "a name from --help, or HIDDENxINTERxEXPERTSxTOPK with even sides");
}

static void parse_models(char *list, options *chosen) {
  chosen->model_count = 0;
  for (const char *name; (name = strsep(&list, ","));) {
    if (chosen->model_count == MOST_LISTED) refuse("--models", name, "at most 256 models");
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
      refuse("--tokens", item, "a count from 1 to 1048576, or a range of them");
    for (int64_t count = first; count <= rt_max(first, last); count++) {
      if (chosen->token_count == MOST_LISTED) refuse("--tokens", item, "at most 256 counts");
      chosen->tokens[chosen->token_count++] = count;
    }
  }
}

static int32_t parse_choice(const char *option, const char *text, const choice *choices) {
  char expected[128] = "";
  for (const choice *each = choices; each->name; each++) {
    if (strcmp(text, each->name) == 0) return each->value;
    const char *separator = each == choices ? "" : each[1].name ? ", " : " or ";
    const size_t used = strlen(expected);
    snprintf(expected + used, sizeof expected - used, "%s%s", separator, each->name);
  }
  refuse(option, text, expected);
}

static void set_for_each_fc(int32_t types[3], int32_t type) {
  types[0] = types[1] = types[2] = type;
}

static void refuse_unless(bool applies, bool given, const char *option, const char *formats) {
  if (applies || !given) return;
  fprintf(stderr, "hip-bench: %s applies only to %s weights\n", option, formats);
  exit(1);
}

/* The block size is -1 until an option sets it. */
static void settle_format(layer_spec *format) {
  const bool integer =
      format->weights == INT2 || format->weights == INT4 || format->weights == INT8;
  const bool square = format->weights == FP8_BLOCKS;
  refuse_unless(integer, format->zp_types[0], "--zero-points", "integer");
  refuse_unless(integer || square, format->scale_types[0], "--scale-type",
                "integer and fp8-blocks");
  refuse_unless(integer || square, format->block_size >= 0, "--block-size",
                "integer and fp8-blocks");
  refuse_unless(integer, format->block_size == 0, "--block-size 0", "integer");
  if (format->block_size < 0) format->block_size = square ? 128 : 32;
}

static void parse(int argc, char **argv, options *chosen) {
  static const struct option flags[] = {
      {"csv", no_argument, NULL, 'c'},
      {"backend", required_argument, NULL, 'b'},
      {"models", required_argument, NULL, 'm'},
      {"tokens", required_argument, NULL, 't'},
      {"weights", required_argument, NULL, 'w'},
      {"type", required_argument, NULL, 'T'},
      {"scale-type", required_argument, NULL, 'S'},
      {"logit-type", required_argument, NULL, 'L'},
      {"block-size", required_argument, NULL, 'B'},
      {"zero-points", required_argument, NULL, 'z'},
      {"bias", no_argument, NULL, 'a'},
      {"fc3", no_argument, NULL, '3'},
      {"skewed", no_argument, NULL, 's'},
      {"batch-invariant", no_argument, NULL, 'I'},
      {"repeat", required_argument, NULL, 'r'},
      {"decoder", required_argument, NULL, 'd'},
      {"prefill", required_argument, NULL, 'P'},
      {"context", required_argument, NULL, 'C'},
      {"help", no_argument, NULL, 'h'},
      {"version", no_argument, NULL, 'v'},
      {0},
  };
  const char *for_layers = NULL, *for_decoder = NULL;
  for (int flag, index = 0; (flag = getopt_long(argc, argv, "h", flags, &index)) != -1;) {
    if (strchr("PC", flag))
      for_decoder = flags[index].name;
    else if (!strchr("cbrdI", flag))
      for_layers = flags[index].name;
    switch (flag) {
    case 'c':
      chosen->csv = true;
      break;
    case 'b':
      chosen->backend = optarg;
      break;
    case 'm':
      parse_models(optarg, chosen);
      break;
    case 't':
      parse_tokens(optarg, chosen);
      break;
    case 'w':
      chosen->format.weights = parse_choice("--weights", optarg, weight_formats);
      break;
    case 'T':
      chosen->format.type = parse_choice("--type", optarg, float_types);
      break;
    case 'S':
      set_for_each_fc(chosen->format.scale_types,
                      parse_choice("--scale-type", optarg, float_types));
      break;
    case 'L':
      chosen->format.logit_type = parse_choice("--logit-type", optarg, float_types);
      break;
    case 'B':
      chosen->format.block_size = parse_number("--block-size", optarg, 0, RT_MAX_MATRIX_SIDE);
      break;
    case 'z':
      set_for_each_fc(chosen->format.zp_types,
                      parse_choice("--zero-points", optarg, zero_point_kinds));
      break;
    case 'a':
      chosen->format.bias = true;
      break;
    case '3':
      chosen->format.fc3 = true;
      chosen->format.activation = RT_ACTIVATION_SILU;
      break;
    case 's':
      chosen->skewed = true;
      break;
    case 'I':
      chosen->batch_invariant = true;
      break;
    case 'r':
      chosen->repeats = (int32_t)parse_number("--repeat", optarg, 1, 100000);
      break;
    case 'd':
      chosen->decoder = optarg;
      break;
    case 'P':
      chosen->prefill = parse_number("--prefill", optarg, 1, MOST_TOKENS);
      break;
    case 'C':
      chosen->context = parse_number("--context", optarg, 1, MOST_TOKENS);
      break;
    case 'h':
      fputs(usage, stdout);
      exit(0);
    case 'v':
      puts("hip-bench " ONNX_TO_HIP_VERSION);
      exit(0);
    default:
      exit(1);
    }
  }
  if (optind < argc) refuse("an argument", argv[optind], "only options");
  const char *misplaced = chosen->decoder ? for_layers : for_decoder;
  if (!misplaced) return;
  fprintf(stderr, "hip-bench: --%s applies only %s --decoder\n", misplaced,
          chosen->decoder ? "without" : "with");
  exit(1);
}

options parse_options(int argc, char **argv) {
  options chosen = {.format.block_size = -1,
                    .context = 512,
                    .prefill = 2048,
                    .models = {known_models[0], known_models[1], known_models[2]},
                    .model_count = 3,
                    .tokens = {1, 8, 64, 512, 4096},
                    .token_count = 5};
  parse(argc, argv, &chosen);
  settle_format(&chosen.format);
  if (!chosen.repeats) chosen.repeats = chosen.decoder ? 5 : 15;
  return chosen;
}
