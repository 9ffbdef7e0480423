#include "context.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "platform/own_folder.h"

/* In the order that "auto" tries them. The node exists wherever that vendor's driver has a GPU. */
static const struct {
  const char *name, *node;
} gpus[] = {{"amd", "/dev/kfd"}, {"nvidia", "/dev/nvidiactl"}};

/* The library stays loaded for good: a GPU runtime keeps pointers into its code objects. */
static rt_status load(rt_error *error, const char *name, const rt_backend **backend) {
  char folder[PATH_MAX], path[PATH_MAX + 64];
  if (!rt_own_folder(gpus, folder))
    return rt_fail(error, RT_UNAVAILABLE, "cannot tell which folder libruntime is in");
  snprintf(path, sizeof path, "%s/libruntime-%s.so", folder, name);
  if (access(path, F_OK) != 0)
    return rt_fail(error, RT_UNAVAILABLE,
                   "not built, or not one of auto, amd, nvidia and cpu: there is no %s", path);
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library) return rt_fail(error, RT_UNAVAILABLE, "%s", dlerror());
  *backend = dlsym(library, "rt_loadable_backend");
  dlclose(library);
  if (!*backend || (*backend)->version != RT_BACKEND_VERSION)
    return rt_fail(error, RT_UNSUPPORTED, "%s belongs to another version of libruntime", path);
  return RT_OK;
}

static rt_status open_named(rt_context *context, const char *name, int32_t index,
                            const rt_environment *environment) {
  const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-");
  if (!length || name[length] || length >= sizeof context->backend_name)
    return rt_fail(&context->error, RT_INVALID_ARGUMENT,
                   "back end \"%s\" is unknown, expected auto, amd, nvidia or cpu", name);
  memcpy(context->backend_name, name, length + 1);
  context->backend = &rt_cpu_backend;
  rt_status status = strcmp(name, "cpu") ? load(&context->error, name, &context->backend) : RT_OK;
  rt_device *device = NULL;
  if (status == RT_OK)
    status = context->backend->open(index, environment, &context->error, &device);
  if (status == RT_OK) context->device = device;
  char where[64];
  snprintf(where, sizeof where, "back end %s", name);
  return rt_locate(&context->error, status, where);
}

rt_status rt_open_backend(rt_context *context, const char *name, int32_t device) {
  rt_environment environment;
  RT_TRY(rt_read_environment(&environment, &context->error));
  if (name && strcmp(name, "auto") != 0) return open_named(context, name, device, &environment);

  for (size_t i = 0; i < sizeof gpus / sizeof *gpus; i++) {
    const rt_status status = open_named(context, gpus[i].name, device, &environment);
    /* The caller's own mistakes are no reason to run somewhere else. */
    if (status == RT_OK || status == RT_INVALID_ARGUMENT) return status;
    const bool present = status != RT_UNAVAILABLE || access(gpus[i].node, F_OK) == 0;
    if (present && !*context->notice.message) context->notice = context->error;
    *context->error.message = '\0';
  }
  return open_named(context, "cpu", device, &environment);
}
