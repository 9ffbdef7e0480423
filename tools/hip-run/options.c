#include "options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

enum { MOST_REPEATS = 1000000 };

static const char help[] =
    "Usage: hip-run MODEL.so -i NAME=IN.npy... -o NAME=OUT.npy... [OPTION]...\n"
    "Run a model that onnx-to-hip compiled.\n"
    "\n"
    "  -i, --input NAME=FILE   read this input from a .npy file; every input needs one\n"
    "  -o, --output NAME=FILE  write this output to a .npy file; the others are dropped\n"
    "      --backend NAME      auto (the default), amd, nvidia or cpu\n"
    "      --batch-invariant   give each token the same bits whatever else is in the batch\n"
    "      --repeat N          time N more runs on device buffers, and print their median\n"
    "      --profile           print each operator's time, bytes and GB/s (medians with --repeat)\n"
    "      --trace FILE        profile, and write a JSON trace that Perfetto opens\n"
    "  -h, --help              print this text\n"
    "      --version           print the version\n";

static bool parse_repeat(const char *text, int32_t *repeat) {
  char *end = NULL;
  const long value = strtol(text, &end, 10);
  if (*end || value < 1 || value > MOST_REPEATS)
    return FAIL("--repeat is '%s', expected a number from 1 to %d", text, MOST_REPEATS);
  *repeat = (int32_t)value;
  return true;
}

bool parse_options(int argc, char **argv, options *parsed) {
  enum { BACKEND = 256, BATCH_INVARIANT, REPEAT, PROFILE, TRACE, VERSION };
  static const struct option known[] = {{"input", required_argument, NULL, 'i'},
                                        {"output", required_argument, NULL, 'o'},
                                        {"backend", required_argument, NULL, BACKEND},
                                        {"batch-invariant", no_argument, NULL, BATCH_INVARIANT},
                                        {"repeat", required_argument, NULL, REPEAT},
                                        {"profile", no_argument, NULL, PROFILE},
                                        {"trace", required_argument, NULL, TRACE},
                                        {"help", no_argument, NULL, 'h'},
                                        {"version", no_argument, NULL, VERSION},
                                        {0}};
  *parsed = (options){.backend = "auto",
                      .inputs.texts = (const char **)calloc((size_t)argc, sizeof(char *)),
                      .outputs.texts = (const char **)calloc((size_t)argc, sizeof(char *))};
  if (!parsed->inputs.texts || !parsed->outputs.texts) return FAIL("out of memory");
  for (int found; (found = getopt_long(argc, argv, ":i:o:h", known, NULL)) != -1;) {
    switch (found) {
    case 'i':
      parsed->inputs.texts[parsed->inputs.count++] = optarg;
      break;
    case 'o':
      parsed->outputs.texts[parsed->outputs.count++] = optarg;
      break;
    case BACKEND:
      parsed->backend = optarg;
      break;
    case BATCH_INVARIANT:
      parsed->batch_invariant = true;
      break;
    case REPEAT:
      if (!parse_repeat(optarg, &parsed->repeat)) return false;
      break;
    case PROFILE:
      parsed->profile = true;
      break;
    case TRACE:
      if (!*optarg) return FAIL("--trace has an empty file name");
      parsed->trace = optarg;
      parsed->profile = true;
      break;
    case 'h':
    case VERSION:
      fputs(found == VERSION ? "hip-run " ONNX_TO_HIP_VERSION "\n" : help, stdout);
      parsed->answered = true;
      return true;
    case ':':
      return FAIL("%s needs a value", argv[optind - 1]);
    default:
      if (optopt > 0 && optopt < BACKEND) return FAIL("unknown option -%c; see --help", optopt);
      return FAIL("unknown option %s; see --help", argv[optind - 1]);
    }
  }
  if (optind == argc) return FAIL("no model is given; see --help");
  if (optind + 1 < argc)
    return FAIL(
        "expected one model, but found '%s' and '%s'; each NAME=FILE needs its own -i or -o",
        argv[optind], argv[optind + 1]);
  parsed->model = argv[optind];
  return true;
}

void free_options(options *parsed) {
  free((void *)parsed->inputs.texts);
  free((void *)parsed->outputs.texts);
}

/* Names and paths may both hold '=', so the longest of the model's names that fits wins. */
static int32_t find_tensor(const char *text, const rt_tensor_info *tensors, int32_t count) {
  int32_t best = -1;
  for (int32_t i = 0; i < count; i++) {
    const size_t length = strlen(tensors[i].name);
    const bool fits = strncmp(text, tensors[i].name, length) == 0 && text[length] == '=';
    if (fits && (best < 0 || length > strlen(tensors[best].name))) best = i;
  }
  return best;
}

bool match_assignments(const assignments *given, const char *role, const rt_tensor_info *tensors,
                       int32_t count, const char **files) {
  for (int at = 0; at < given->count; at++) {
    const char *text = given->texts[at];
    const int32_t index = find_tensor(text, tensors, count);
    if (index < 0) {
      report_error("'%s' is not NAME=FILE for an %s of the model, which has:", text, role);
      for (int32_t i = 0; i < count; i++) fprintf(stderr, "  %s\n", tensors[i].name);
      return false;
    }
    const char *name = tensors[index].name;
    if (files[index]) return FAIL("%s '%s' is given twice", role, name);
    files[index] = text + strlen(name) + 1;
    if (!*files[index]) return FAIL("%s '%s' has an empty file name", role, name);
  }
  return true;
}
