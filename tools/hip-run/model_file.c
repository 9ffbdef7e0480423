#include "model_file.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "report.h"

bool open_model_file(const char *path, model_file *file) {
  /* Without a slash, dlopen would search the system's folders and not this one. */
  char *anchored = NULL;
  if (asprintf(&anchored, "%s%s", strchr(path, '/') ? "" : "./", path) < 0)
    return FAIL("out of memory");
  /* Lazily, so that a model that needs a newer libruntime gets as far as the version check. */
  file->library = dlopen(anchored, RTLD_LAZY | RTLD_LOCAL);
  free(anchored);
  if (!file->library) return FAIL("cannot load a compiled model: %s", dlerror());
  const rt_program *(*entry)(void) = NULL;
  *(void **)&entry = dlsym(file->library, "onnx_to_hip_program");
  if (!entry) return FAIL("%s is not a compiled model: it has no onnx_to_hip_program", path);
  file->program = entry();
  return true;
}

void close_model_file(const model_file *file) {
  if (file->library) dlclose(file->library);
}
