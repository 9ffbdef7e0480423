#include "op_trials.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integers.h"
#include "core/context.h"

enum { NO_SUCH_DEVICE = 77, MOST_TENSORS = 40, GUARD_BYTES = 256, GUARD = 0xA5 };

struct tensor {
  int32_t type;
  int64_t count;
  void *host;
  char *memory;  /* On the device. */
  int64_t lead;  /* The bytes there before the first element. */
  int64_t trail; /* Only an output has any. */
};

const int32_t value_types[VALUE_TYPES] = {F16, BF16, F32, I32, I64, BOOL};
rt_context *context;

static const char *backend_name, *selection;
static int passed, failed;
static struct {
  char title[256], problem[1280];
  bool unaligned;
  random_stream random;
  tensor tensors[MOST_TENSORS];
  int tensor_count;
} current;

static rt_status open_context(void) {
  const rt_context_options options = {
      .struct_size = sizeof options, .backend = backend_name, .device_choice = RT_DEVICE_BEST};
  rt_context_destroy(context);
  return rt_context_create(&options, &context);
}

bool begin_case(bool unaligned, const char *title, ...) {
  memset(&current, 0, sizeof current);
  va_list values;
  va_start(values, title);
  vsnprintf(current.title, sizeof current.title, title, values);
  va_end(values);
  const size_t used = strlen(current.title);
  if (unaligned) snprintf(current.title + used, sizeof current.title - used, ", unaligned");
  if (selection && !strstr(current.title, selection)) return false;
  current.unaligned = unaligned;
  /* A case gets the same numbers whichever others run. */
  for (const char *letter = current.title; *letter; letter++)
    current.random.state = current.random.state * 31 + (uint8_t)*letter;
  /* A simulator's fresh scratch memory is exactly as large as asked, which sanitizers can watch. */
  if (strncmp(backend_name, "sim", 3) == 0) {
    const rt_status status = open_context();
    require(context, status);
  }
  return true;
}

bool is_turn_of(int index, int32_t type) {
  return strcmp(backend_name, "sim-rdna2") != 0 || type == F32 || index % 3 == (type == BF16);
}

int32_t compute_units(void) { return context->device->card.compute_units; }

void be_batch_invariant(void) { context->device->batch_invariant = true; }

void end_case(void) {
  context->device->batch_invariant = false;
  ++*(*current.problem ? &failed : &passed);
  if (*current.problem)
    printf("FAIL %s: %s\n", current.title, current.problem);
  else if (selection)
    printf("ok %s\n", current.title);
  fflush(stdout);
  for (int i = 0; i < current.tensor_count; i++) {
    rt_device_free(context, current.tensors[i].memory);
    free(current.tensors[i].host);
  }
}

int run_cases(const char *backend, const char *words, void (*cases)(void)) {
  backend_name = backend;
  selection = words;
  const rt_status status = open_context();
  if (status == RT_UNAVAILABLE) {
    printf("skipped: %s\n", rt_context_error(context));
    rt_context_destroy(context);
    return NO_SUCH_DEVICE;
  }
  require(context, status);
  cases();
  rt_context_destroy(context);
  printf("%d passed, %d failed\n", passed, failed);
  return failed || !passed;
}

static tensor *keep(int32_t type, int64_t count, const void *host) {
  if (current.tensor_count == MOST_TENSORS) abort();
  tensor *kept = &current.tensors[current.tensor_count++];
  *kept = (tensor){.type = type, .count = count, .host = (void *)host};
  return kept;
}

tensor *blank(int32_t type, int64_t count) {
  const size_t bytes = (size_t)rt_bytes_of(type, count);
  return keep(type, count, memset(allocate(bytes), 0xFF, bytes));
}

tensor *noise(int32_t type, int64_t count, double deviation) {
  if (type == BYTES) return keep(type, count, random_bytes(&current.random, count).data);
  tensor *made = blank(type, count);
  float *values = random_normal(&current.random, F32, count, deviation);
  for (int64_t i = 0; i < count; i++) set(made, i, type == BOOL ? values[i] > 0 : values[i]);
  free(values);
  return made;
}

tensor *listed(int32_t type, const double *values, int64_t count) {
  tensor *made = blank(type, count);
  for (int64_t i = 0; i < count; i++) set(made, i, values[i]);
  return made;
}

double get(const tensor *from, int64_t index) {
  if (!from) return 0;
  if (from->type == BYTES || from->type == BOOL) return ((const uint8_t *)from->host)[index];
  return rt_is_integer(from->type) ? (double)rt_load_integer(from->host, from->type, index)
                                   : load_number(from->type, from->host, index);
}

void set(tensor *to, int64_t index, double value) {
  if (!rt_is_float(to->type))
    rt_store_integer(to->host, to->type, index, (int64_t)value);
  else
    store_number(to->type, to->host, index, value);
}

void *host_data(const tensor *of) { return of->host; }

double rounded(int32_t type, double value) {
  union {
    float single;
    uint16_t half;
  } room;
  store_number(type, &room, 0, value);
  return load_number(type, &room, 0);
}

double *doubles(int64_t count) {
  return keep(NONE, 0, allocate((size_t)count * sizeof(double)))->host;
}

static void *place(tensor *placed, int64_t guard_bytes) {
  if (!placed) return NULL;
  if (placed->memory && !guard_bytes) return placed->memory + placed->lead;
  const int64_t bytes = rt_bytes_of(placed->type, placed->count);
  placed->lead = guard_bytes + rt_bytes_of(placed->type, current.unaligned);
  placed->trail = guard_bytes;
  const size_t total = (size_t)(placed->lead + bytes + placed->trail);
  char *image = memset(allocate(total), GUARD, total);
  memcpy(image + placed->lead, placed->host, (size_t)bytes);
  placed->memory = upload(context, image, total);
  free(image);
  return placed->memory ? placed->memory + placed->lead : NULL;
}

const void *on_device(tensor *input) { return place(input, 0); }

const void *as_present(tensor *input) {
  return place(input, input && !input->count ? GUARD_BYTES : 0);
}

void *as_output(tensor *output) { return place(output, GUARD_BYTES); }

static void bring_back(const tensor *output) {
  const int64_t end = output->lead + rt_bytes_of(output->type, output->count);
  uint8_t *image = allocate((size_t)(end + output->trail));
  require(context, rt_copy_to_host(context, image, output->memory, end + output->trail));
  for (int64_t i = 0; i < end + output->trail; i++)
    if ((i < output->lead || i >= end) && image[i] != GUARD)
      expect(false, "it wrote byte %" PRId64 " of an output of %" PRId64, i - output->lead,
             end - output->lead);
  memcpy(output->host, image + output->lead, (size_t)(end - output->lead));
  free(image);
}

void finish(rt_status status, const char *fault) {
  expect(status == RT_OK, "%s", rt_context_error(context));
  status = rt_context_synchronize(context);
  const char *message = status == RT_OK ? "no error" : rt_context_error(context);
  expect(fault ? status == RT_INVALID_ARGUMENT && strcmp(message, fault) == 0 : status == RT_OK,
         "the wait gave %s, expected %s", message, fault ? fault : "no error");
  /* These copies also fail if a fault is reported twice. */
  for (int i = 0; i < current.tensor_count; i++)
    if (current.tensors[i].trail) bring_back(&current.tensors[i]);
}

void expect(bool holds, const char *otherwise, ...) {
  if (holds || *current.problem) return;
  va_list values;
  va_start(values, otherwise);
  vsnprintf(current.problem, sizeof current.problem, otherwise, values);
  va_end(values);
}

static void compare(const char *what, const tensor *found, const double *expected, double share,
                    double slack) {
  for (int64_t i = 0; i < found->count; i++) {
    const double value = get(found, i), allowed = share * fabs(expected[i]) + slack;
    if (value == expected[i] || (isnan(value) && isnan(expected[i]))) continue;
    expect(isfinite(allowed) && fabs(value - expected[i]) <= allowed,
           "%s[%" PRId64 "] is %.9g, expected %.9g", what, i, value, expected[i]);
  }
}

void expect_close(const char *what, const tensor *found, const double *expected, double slack) {
  const double share = found->type == F16 ? 0x1p-11 : found->type == BF16 ? 0x1p-8 : 0x1p-24;
  compare(what, found, expected, rt_is_float(found->type) ? share : 0, slack);
}

void expect_equal(const char *what, const tensor *found, const double *expected) {
  compare(what, found, expected, 0, 0);
}

void expect_rows_like(int32_t type, const char *what, const tensor *found, const double *expected,
                      int64_t width) {
  const double tolerance = fmax(tolerance_of(type), tolerance_of(found->type));
  for (int64_t first = 0; first < found->count; first += width) {
    const void *row = (const char *)found->host + rt_bytes_of(found->type, first);
    const double error = row_error(found->type, row, expected + first, width);
    expect(error <= tolerance, "row %" PRId64 " of %s is off by %.1e", first / width, what, error);
  }
}

void expect_rows(const char *what, const tensor *found, const double *expected, int64_t width) {
  expect_rows_like(found->type, what, found, expected, width);
}
