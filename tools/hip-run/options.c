#include "options.h"

#include <stdio.h>
#include <string.h>

#include "command_line.h"
#include "device_options.h"
#include "report.h"

enum { MOST_REPEATS = 1000000 };

static const char usage[] =
    "Usage: hip-run MODEL.so -i NAME=IN.npy... -o NAME=OUT.npy... [OPTION]...\n"
    "       hip-run --doctor [--backend NAME] [--device N]\n"
    "Run a model that onnx-to-hip compiled, or report on this machine's GPUs.\n";

static const option_row rows[] = {
    {"--input", "NAME=FILE", "read this input from a .npy file; every input needs one", 'i'},
    {"--output", "NAME=FILE", "write this output to a .npy file; the others are dropped", 'o'},
    DEVICE_OPTION_ROWS,
    {"--batch-invariant", NULL, "give each token the same bits whatever else is in the batch", 0},
    {"--repeat", "N", "time N more runs on device buffers, and print their median", 0},
    {"--profile", NULL, "print each operator's time, bytes and GB/s (medians with --repeat)", 0},
    {"--trace", "FILE", "profile, and write a JSON trace that Perfetto opens", 0},
    {"--doctor", NULL, "name the driver, runtime and GPUs, and check the kernels against the CPU",
     0},
    {0}};

options parse_options(int argc, char **argv) {
  read_command_line(argc, argv, usage, rows, "hip-run " ONNX_TO_HIP_VERSION);
  options given = {.device = read_device_options(),
                   .trace = option_text("--trace", NULL),
                   .repeat = (int32_t)option_number("--repeat", 1, MOST_REPEATS, 0),
                   .doctor = has_option("--doctor"),
                   .profile = has_option("--profile") || has_option("--trace")};
  if (given.trace && !*given.trace) refuse("--trace has an empty file name");
  if (given.doctor && (has_option("") || has_option("--input") || has_option("--output") ||
                       given.profile || given.repeat))
    refuse("--doctor runs no model, and takes only the options that choose a device");
  if (!given.doctor) given.model = sole_model("; each NAME=FILE needs its own -i or -o");
  return given;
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

bool match_assignments(const char *option, const rt_tensor_info *tensors, int32_t count,
                       const char **files) {
  const char *role = option + strlen("--"), *text = NULL;
  for (int at = 0; (text = next_value(option, &at));) {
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
