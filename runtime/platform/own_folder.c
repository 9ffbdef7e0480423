#include "own_folder.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool rt_own_folder(const void *address, char folder[PATH_MAX]) {
  Dl_info info;
  struct link_map *binary = NULL;
  if (!dladdr1(address, &info, (void **)&binary, RTLD_DL_LINKMAP)) return false;
  char path[2 * PATH_MAX] = "/proc/self/exe";
  if (*binary->l_name == '/') {
    /* dlinfo is avoided where it can be: it crashes if dlopen had no memory to note the origin. */
    snprintf(path, sizeof path, "%s", binary->l_name);
    snprintf(folder, PATH_MAX, "%.*s", (int)(strrchr(path, '/') - path), path);
  } else if (*binary->l_name) {
    /* The name may be relative to a working directory that has changed since; the origin is not. */
    if (dlinfo(binary, RTLD_DI_ORIGIN, folder) != 0) return false;
    const char *slash = strrchr(binary->l_name, '/');
    snprintf(path, sizeof path, "%s/%s", folder, slash ? slash + 1 : binary->l_name);
  }
  char real[PATH_MAX];                               /* A realpath that fails writes here too. */
  if (!realpath(path, real)) return *binary->l_name; /* Deleted: the origin is all we have. */
  *strrchr(real, '/') = '\0';
  memcpy(folder, real, strlen(real) + 1);
  return true;
}
