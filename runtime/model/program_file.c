/* Opening a model.so by its path, without the ways in which dlopen alone goes wrong. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/own_folder.h"
#include "state.h"

enum { NAME_ROOM = PATH_MAX + 2 * 64 + 1 };

/* Where the last of the parts that an ELF file lists should end. */
static uint64_t listed_bytes(int descriptor, const ElfW(Ehdr) * header) {
  uint64_t end = header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize;
  for (uint64_t i = 0; i < header->e_phnum; i++) {
    ElfW(Phdr) segment;
    const off_t at = (off_t)(header->e_phoff + i * sizeof segment);
    if (pread(descriptor, &segment, sizeof segment, at) != sizeof segment) break;
    if (segment.p_offset + segment.p_filesz > end) end = segment.p_offset + segment.p_filesz;
  }
  return end;
}

/* dlopen would wait for a pipe, and die of SIGBUS in a file that is cut short. */
static rt_status check_whole(rt_error *error, const char *path, int descriptor,
                             struct stat *facts) {
  ElfW(Ehdr) header;
  if (fstat(descriptor, facts) != 0 || !S_ISREG(facts->st_mode) ||
      pread(descriptor, &header, sizeof header, 0) != sizeof header ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ehsize != sizeof header)
    return rt_fail(error, RT_FILE_ERROR,
                   "%s is not a compiled model; make one with onnx-to-hip MODEL.onnx -o MODEL.so",
                   path);
  const uint64_t expected = listed_bytes(descriptor, &header);
  if ((uint64_t)facts->st_size >= expected) return RT_OK;
  return rt_fail(error, RT_FILE_ERROR,
                 "%s is cut short: it has %" PRIu64 " bytes, expected at least %" PRIu64, path,
                 (uint64_t)facts->st_size, expected);
}

/* For a name that is still open, dlopen gives the old library even if the model has been compiled
 * anew. So each file gets its own spelling of the path, with its inode's bits as "/." and "/". */
static void spell_for_inode(const char *absolute, uint64_t inode, char name[NAME_ROOM]) {
  for (; inode; inode >>= 1) name = stpcpy(name, inode & 1 ? "/." : "/");
  memcpy(name, absolute, strlen(absolute) + 1);
}

/* For a file that is still open by another name, dlopen gives the library with that name. */
static rt_status check_folder(rt_error *error, const char *path, const char *absolute,
                              const rt_program *program) {
  char found[PATH_MAX], expected[PATH_MAX];
  const bool is_known = program->abi_version && program->abi_version <= RT_ABI_VERSION;
  if (!is_known || !program->file_count || !rt_own_folder(program, found)) return RT_OK;
  snprintf(expected, sizeof expected, "%.*s", (int)(strrchr(absolute, '/') - absolute), absolute);
  struct stat a, b;
  if (strcmp(found, expected) == 0 || (stat(found, &a) == 0 && stat(expected, &b) == 0 &&
                                       a.st_dev == b.st_dev && a.st_ino == b.st_ino))
    return RT_OK;
  return rt_fail(error, RT_FILE_ERROR,
                 "%s is already open from another folder, whose data files it would read; "
                 "close that model first, or use a copy of the file",
                 path);
}

rt_status rt_program_open(rt_context *context, const char *path, const rt_program **program) {
  if (program) *program = NULL;
  RT_TRY(rt_context_check(context));
  rt_error *error = &context->error;
  if (!path || !program)
    return rt_fail(error, RT_INVALID_ARGUMENT, "%s is NULL", path ? "program" : "path");
  char absolute[PATH_MAX], name[NAME_ROOM];
  const int descriptor =
      realpath(path, absolute) ? open(absolute, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
  if (descriptor < 0)
    return rt_fail(error, RT_FILE_ERROR, "cannot read %s: %s", path, strerror(errno));
  struct stat facts;
  rt_status status = check_whole(error, path, descriptor, &facts);
  close(descriptor);
  RT_TRY(status);

  spell_for_inode(absolute, facts.st_ino, name);
  /* Lazily, so that a model that needs a newer libruntime gets as far as the version check. */
  void *library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
  if (!library) {
    const char *reason = dlerror();
    const size_t spelling = strlen(name) - strlen(absolute);
    return rt_fail(error, RT_FILE_ERROR, "cannot load a compiled model: %s",
                   strstr(reason, name) == reason ? reason + spelling : reason);
  }
  const rt_program *(*entry)(void) = NULL;
  *(void **)&entry = dlsym(library, "onnx_to_hip_program");
  const rt_program *opened = entry ? entry() : NULL;
  status = opened ? check_folder(error, path, absolute, opened)
                  : rt_fail(error, RT_FILE_ERROR,
                            "%s is not a compiled model: it has no onnx_to_hip_program", path);
  if (status == RT_OK)
    *program = opened;
  else
    dlclose(library);
  return status;
}

void rt_program_close(const rt_program *program) {
  Dl_info info;
  void *library = NULL; /* In glibc, a library's link map is its handle. */
  if (program && dladdr1(program, &info, &library, RTLD_DL_LINKMAP)) dlclose(library);
}
