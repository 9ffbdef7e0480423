/* hip-bench: checks whole MoE layers against a reference, and then times them. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arithmetic.h"
#include "onnx-to-hip/limits.h"
#include "workload.h"

static const char usage[] =
    "Usage: hip-bench [OPTION]...\n"
    "Checks QMoE layers with random int4 weights, then prints the time of one layer.\n"
    "\n"
    "  --csv                 print comma-separated values\n"
    "  --backend NAME        auto (the default), amd, nvidia or cpu\n"
    "  --models LIST         gpt-oss-20b,qwen3-30b-a3b,mixtral-8x7b by default; also\n"
    "                        gpt-oss-120b, qwen3.5-35b-a3b, or HIDDENxINTERxEXPERTSxTOPK\n"
    "  --tokens LIST         1,8,64,512,4096 by default; 1-32 is a range\n"
    "  --block-size N        32 by default; 0 is one scale a row\n"
    "  --zero-points KIND    none (the default), packed or float16\n"
    "  --bias                give both FCs a bias\n"
    "  --skewed              route every token to expert 0, among others\n"
    "  --repeat N            take the median of N replays; 15 by default\n"
    "  --help, --version\n";

enum { MOST_LISTED = 256, MOST_TOKENS = 1 << 20 };

typedef struct model {
  const char *name;
  int64_t hidden, inter, experts, top_k;
} model;

static const model known_models[] = {
    {"gpt-oss-20b", 2880, 2880, 32, 4},     {"qwen3-30b-a3b", 2048, 768, 128, 8},
    {"mixtral-8x7b", 4096, 14336, 8, 2},    {"gpt-oss-120b", 2880, 2880, 128, 4},
    {"qwen3.5-35b-a3b", 2048, 512, 256, 8},
};

typedef struct options {
  const char *backend;
  bool csv, skewed;
  layer_spec format;
  int32_t repeats;
  model models[MOST_LISTED];
  int64_t tokens[MOST_LISTED];
  int model_count, token_count;
} options;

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

static int32_t parse_zero_points(const char *kind) {
  if (strcmp(kind, "none") == 0) return RT_TYPE_NONE;
  if (strcmp(kind, "packed") == 0) return RT_TYPE_UINT8;
  if (strcmp(kind, "float16") == 0) return RT_TYPE_FLOAT16;
  refuse("--zero-points", kind, "none, packed or float16");
}

static void parse(int argc, char **argv, options *chosen) {
  static const struct option flags[] = {
      {"csv", no_argument, NULL, 'c'},
      {"backend", required_argument, NULL, 'b'},
      {"models", required_argument, NULL, 'm'},
      {"tokens", required_argument, NULL, 't'},
      {"block-size", required_argument, NULL, 'B'},
      {"zero-points", required_argument, NULL, 'z'},
      {"bias", no_argument, NULL, 'a'},
      {"skewed", no_argument, NULL, 's'},
      {"repeat", required_argument, NULL, 'r'},
      {"help", no_argument, NULL, 'h'},
      {"version", no_argument, NULL, 'v'},
      {0},
  };
  for (int flag; (flag = getopt_long(argc, argv, "h", flags, NULL)) != -1;) {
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
    case 'B':
      chosen->format.block_size = parse_number("--block-size", optarg, 0, RT_MAX_MATRIX_SIDE);
      break;
    case 'z':
      chosen->format.zp_types[0] = chosen->format.zp_types[1] = parse_zero_points(optarg);
      break;
    case 'a':
      chosen->format.bias = true;
      break;
    case 's':
      chosen->skewed = true;
      break;
    case 'r':
      chosen->repeats = (int32_t)parse_number("--repeat", optarg, 1, 100000);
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
}

static bool bench(rt_context *context, const options *chosen, const model *shape) {
  layer_spec spec = chosen->format;
  spec.hidden = shape->hidden;
  spec.inter = shape->inter;
  spec.experts = shape->experts;
  spec.top_k = shape->top_k;
  int64_t most_tokens = 0;
  for (int i = 0; i < chosen->token_count; i++)
    most_tokens = rt_max(most_tokens, chosen->tokens[i]);

  workload work = create_workload(context, &spec, most_tokens, chosen->skewed);
  bool right = true;
  for (int i = 0; i < chosen->token_count && right; i++) {
    const int64_t tokens = chosen->tokens[i];
    const measurement found = measure(context, &work, tokens, chosen->repeats);
    right = found.error <= FLOAT16_TOLERANCE;
    const double operations =
        6.0 * (double)(spec.hidden * spec.inter) * (double)(spec.top_k * tokens);
    if (right)
      printf(chosen->csv ? "%s,%" PRId64 ",%.1f,%.1f,%.0f,%.1f,%.1e\n"
                         : "%-16s %7" PRId64 " %10.1f %10.1f %7.0f %8.1f %8.1e\n",
             shape->name, tokens, found.microseconds, found.active_megabytes,
             found.active_megabytes / found.microseconds * 1e3,
             operations / found.microseconds / 1e6, found.error);
    else
      fprintf(stderr, "hip-bench: %s at %" PRId64 " tokens is off by %.1e, expected at most %.1e\n",
              shape->name, tokens, found.error, FLOAT16_TOLERANCE);
    fflush(stdout);
  }
  destroy_workload(context, &work);
  return right;
}

int main(int argc, char **argv) {
  options chosen = {.format.block_size = 32,
                    .repeats = 15,
                    .models = {known_models[0], known_models[1], known_models[2]},
                    .model_count = 3,
                    .tokens = {1, 8, 64, 512, 4096},
                    .token_count = 5};
  parse(argc, argv, &chosen);

  const rt_context_options wanted = {.struct_size = sizeof wanted, .backend = chosen.backend};
  rt_context *context = NULL;
  const rt_status created = rt_context_create(&wanted, &context);
  require(context, created);
  const rt_context_info *info = rt_context_describe(context);
  if (*info->notice) fprintf(stderr, "hip-bench: %s\n", info->notice);
  fprintf(stderr, "hip-bench: back end %s, %s\n", info->backend, info->device);

  puts(chosen.csv ? "model,tokens,us,active_mb,gb_per_s,tflop_per_s,error"
                  : "model             tokens         us  active MB    GB/s  TFLOP/s    error");
  bool right = true;
  for (int i = 0; i < chosen.model_count; i++) right &= bench(context, &chosen, &chosen.models[i]);
  rt_context_destroy(context);
  return !right;
}
