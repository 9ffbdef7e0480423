#include "library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char *const newest_first[] = {"libamdhip64.so.7", "libamdhip64.so.6",
                                           "libamdhip64.so.5"};
enum { VERSIONS = sizeof newest_first / sizeof *newest_first };

static void *search(const char *rocm_folder) {
  void *handle = NULL;
  /* A runtime that the program already uses comes first: its streams and memory are the caller's.
   */
  for (int i = 0; i < VERSIONS && !handle; i++)
    handle = dlopen(newest_first[i], RTLD_NOW | RTLD_NOLOAD);
  for (int i = 0; i < VERSIONS && !handle; i++) {
    char in_rocm[PATH_MAX]; /* ROCm's installer does not always tell the loader about its folder. */
    snprintf(in_rocm, sizeof in_rocm, "%s/lib/%s", rocm_folder, newest_first[i]);
    handle = dlopen(newest_first[i], RTLD_NOW);
    if (!handle) handle = dlopen(in_rocm, RTLD_NOW);
  }
  return handle;
}

/* Notes the first name that is missing. */
static void bind(void *handle, const char *name, void *field, const char **missing) {
  void *function = dlsym(handle, name);
  memcpy(field, (const void *)&function, sizeof function);
  if (!function && !*missing) *missing = name;
}

rt_status rt_amd_load_library(rt_error *error, const rt_environment *environment,
                              rt_amd_library *library) {
  const char *name = environment->hip_library;
  void *handle = name ? dlopen(name, RTLD_NOW) : search(environment->rocm_folder);
  if (!handle && name)
    return rt_fail(error, RT_INVALID_ARGUMENT, "%s: %s", RT_HIP_LIBRARY_VARIABLE, dlerror());
  if (!handle)
    return rt_fail(error, RT_UNAVAILABLE,
                   "cannot load libamdhip64.so.7, .6 or .5; install ROCm, or set %s to its path",
                   RT_HIP_LIBRARY_VARIABLE);

  const char *missing = NULL;
#define RT_BIND_SHARED(result, call, parameters)                                                   \
  bind(handle, "hip" #call, (void *)&library->shared.call, &missing);
#define RT_BIND(result, call, parameters)                                                          \
  bind(handle, "hip" #call, (void *)&library->call, &missing);
#define RT_BIND_INTERNAL(result, call, parameters)                                                 \
  bind(handle, "__hip" #call, (void *)&library->call, &missing);
  RT_HIP_CALLS(RT_BIND_SHARED)
  RT_AMD_CALLS(RT_BIND)
  RT_AMD_REGISTRATION_CALLS(RT_BIND_INTERNAL)
  if (missing)
    return rt_fail(error, name ? RT_INVALID_ARGUMENT : RT_UNSUPPORTED, "%s has no %s",
                   name ? "the library in " RT_HIP_LIBRARY_VARIABLE : "libamdhip64", missing);
  RT_HIP_GRAPH_CALLS(RT_BIND_SHARED)
  if (missing) library->shared.GraphLaunch = NULL;
  return RT_OK;
}
