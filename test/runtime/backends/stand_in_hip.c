/* A stand-in for libamdhip64. Its memory is the host's and its kernels do nothing. The device is
 * named after the library's file, which shows a test which one was loaded.
 *
 *   STAND_IN_ARCHITECTURE   the device's; without one there is no device
 *   STAND_IN_CAPTURING      if set, every stream but the default one is being captured
 *   STAND_IN_CURRENT        if set, starts each thread on a second device, where all work fails
 *   STAND_IN_FAILS          the name of a call that fails
 *   STAND_IN_FREE           the bytes that it says are free
 *   STAND_IN_CODE           a file that gets the last code object that was loaded
 *   STAND_IN_LOG            a file that gets a line for each launch of a kernel or a graph */
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/amd/library.h"

#ifndef STAND_IN_VERSION
#define STAND_IN_VERSION 7
#endif

enum { INVALID_VALUE = 1, UNKNOWN_ERROR = 999, NAME_BYTES = 256 };

static char kernel_names[RT_KERNEL_COUNT][NAME_BYTES];
static int kernel_count;

/* Otherwise glibc allocates its room, which under the failing allocator looks like a leak. */
__attribute__((tls_model("initial-exec"))) static _Thread_local int current_device = -1;

static int current(void) {
  if (current_device < 0) current_device = getenv("STAND_IN_CURRENT") != NULL;
  return current_device;
}

static int injected(const char *call) {
  const char *failing = getenv("STAND_IN_FAILS");
  return failing && strcmp(failing, call) == 0 ? UNKNOWN_ERROR : RT_HIP_SUCCESS;
}

static int outcome(const char *call) { return current() ? INVALID_VALUE : injected(call); }

static int record_in(const char *variable, const char *line) {
  const char *path = getenv(variable);
  FILE *log = path ? fopen(path, "a") : NULL;
  if (!log) return path ? UNKNOWN_ERROR : RT_HIP_SUCCESS;
  fprintf(log, "%s\n", line);
  return fclose(log) == 0 ? RT_HIP_SUCCESS : UNKNOWN_ERROR;
}

static int record(const char *launched) { return record_in("STAND_IN_LOG", launched); }

static const char *architecture(void) {
  const char *name = getenv("STAND_IN_ARCHITECTURE");
  return name ? name : "";
}

const char *hipGetErrorString(int code) {
  return code == UNKNOWN_ERROR ? "injected error" : "bad call";
}

int hipRuntimeGetVersion(int *version) {
  *version = STAND_IN_VERSION * 10000000;
  return RT_HIP_SUCCESS;
}

int hipGetLastError(void) { return RT_HIP_SUCCESS; }

int hipGetDeviceCount(int *count) {
  *count = *architecture() ? 1 : 0;
  return *count ? injected(__func__) : RT_HIP_NO_DEVICE;
}

int hipGetDevice(int *index) {
  *index = current();
  return injected(__func__);
}

int hipSetDevice(int index) {
  current_device = index;
  return injected(__func__);
}

int hipGetDeviceProperties(void *room, int index) {
  char *properties = room;
  Dl_info own;
  if (index || !dladdr(&kernel_count, &own)) return INVALID_VALUE;
  memset(properties, 0, RT_HIP_PROPERTIES_BYTES);
  snprintf(properties, NAME_BYTES, "%s", basename(own.dli_fname));
  snprintf(properties + RT_HIP_ARCHITECTURE_OFFSET, NAME_BYTES, "%s", architecture());
  return injected(__func__);
}

int hipDeviceGetAttribute(int *value, int attribute, int index) {
  *value = 0;
  if (attribute == RT_HIP_ATTRIBUTE_COMPUTE_UNITS) *value = 20;
  if (attribute == RT_HIP_ATTRIBUTE_LDS_BYTES) *value = 64 << 10;
  return index ? INVALID_VALUE : injected(__func__);
}

int hipMalloc(void **memory, size_t bytes) {
  *memory = outcome(__func__) == RT_HIP_SUCCESS ? calloc(bytes, 1) : NULL;
  return *memory ? RT_HIP_SUCCESS : RT_HIP_OUT_OF_MEMORY;
}

int hipMemGetInfo(size_t *left, size_t *all) {
  const char *bytes = getenv("STAND_IN_FREE");
  *left = *all = bytes ? strtoull(bytes, NULL, 10) : (size_t)1 << 40;
  return outcome(__func__);
}

int hipFree(void *memory) {
  free(memory);
  return outcome(__func__);
}

int hipModuleLoadData(void **module, const void *image) {
  if (memcmp(image, ELFMAG, SELFMAG) != 0) return INVALID_VALUE;
  const Elf64_Ehdr *header = image;
  const char *path = getenv("STAND_IN_CODE");
  FILE *copy = path ? fopen(path, "w") : NULL;
  if (copy) {
    fwrite(image, header->e_shoff + (size_t)header->e_shnum * header->e_shentsize, 1, copy);
    fclose(copy);
  }
  *module = kernel_names;
  return outcome(__func__);
}

/* The driver holds its lock here. */
int hipModuleGetFunction(void **function, void *module, const char *name) {
  int at = 0;
  while (at < kernel_count && strcmp(kernel_names[at], name) != 0) at++;
  if (module != kernel_names || at == RT_KERNEL_COUNT) abort();
  if (at == kernel_count) snprintf(kernel_names[kernel_count++], NAME_BYTES, "%s", name);
  *function = kernel_names[at];
  return outcome(__func__);
}

#pragma GCC diagnostic ignored "-Wunused-parameter" /* From here on, most say nothing to us. */

#ifndef WITHOUT_LAUNCH
int hipModuleLaunchKernel(void *function, unsigned groups_x, unsigned groups_y, unsigned groups_z,
                          unsigned threads_x, unsigned threads_y, unsigned threads_z,
                          unsigned lds_bytes, void *stream, void **arguments, void **extra) {
  return outcome(__func__) == RT_HIP_SUCCESS ? record(function) : UNKNOWN_ERROR;
}
#endif

int hipMemcpyAsync(void *to, const void *from, size_t bytes, int kind, void *stream) {
  char size[32];
  snprintf(size, sizeof size, "%zu", bytes);
  memmove(to, from, bytes);
  return record_in("STAND_IN_COPIES", size) == RT_HIP_SUCCESS ? outcome(__func__) : UNKNOWN_ERROR;
}

int hipStreamIsCapturing(void *stream, int *state) {
  *state = getenv("STAND_IN_CAPTURING") != NULL;
  return outcome(__func__);
}

int hipEventElapsedTime(float *milliseconds, void *start, void *stop) {
  *milliseconds = 1;
  return outcome(__func__);
}

#define DOES_NOTHING(call, ...)                                                                    \
  int call(__VA_ARGS__) { return outcome(__func__); }
/* Streams, events and graphs have no state here, so any address will do for one. */
#define MAKES_HANDLE(call, ...)                                                                    \
  int call(__VA_ARGS__) {                                                                          \
    *made = &kernel_count;                                                                         \
    return outcome(__func__);                                                                      \
  }

MAKES_HANDLE(hipStreamCreate, void **made)
DOES_NOTHING(hipStreamDestroy, void *stream)
DOES_NOTHING(hipStreamSynchronize, void *stream)
MAKES_HANDLE(hipEventCreate, void **made)
DOES_NOTHING(hipEventDestroy, void *event)
DOES_NOTHING(hipEventRecord, void *event, void *stream)
DOES_NOTHING(hipEventSynchronize, void *event)
MAKES_HANDLE(hipStreamCreateWithFlags, void **made, unsigned flags)
MAKES_HANDLE(hipEventCreateWithFlags, void **made, unsigned flags)
DOES_NOTHING(hipStreamWaitEvent, void *stream, void *event, unsigned flags)
DOES_NOTHING(hipHostRegister, void *memory, size_t bytes, unsigned flags)
DOES_NOTHING(hipHostUnregister, void *memory)
MAKES_HANDLE(hipHostGetDevicePointer, void **made, void *memory, unsigned flags)

DOES_NOTHING(hipStreamBeginCapture, void *stream, int mode)
MAKES_HANDLE(hipStreamEndCapture, void *stream, void **made)
DOES_NOTHING(hipGraphExecDestroy, void *replay)
DOES_NOTHING(hipGraphDestroy, void *graph)
int hipGraphLaunch(void *replay, void *stream) { return record("graph"); }

/* One missing call must rule out graphs altogether. */
#ifndef WITHOUT_GRAPHS
MAKES_HANDLE(hipGraphInstantiateWithFlags, void **made, void *graph, unsigned long long flags)
#endif
