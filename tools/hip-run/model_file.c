#include "model_file.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "onnx-to-hip/program.h"
#include "report.h"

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
static bool check_whole(const char *path, int descriptor) {
  struct stat facts;
  ElfW(Ehdr) header;
  if (fstat(descriptor, &facts) != 0 || !S_ISREG(facts.st_mode) ||
      pread(descriptor, &header, sizeof header, 0) != sizeof header ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ehsize != sizeof header)
    return FAIL("%s is not a compiled model; make one with onnx-to-hip MODEL.onnx -o MODEL.so",
                path);
  const uint64_t expected = listed_bytes(descriptor, &header);
  return (uint64_t)facts.st_size >= expected ||
         FAIL("%s is cut short: it has %" PRIu64 " bytes, expected at least %" PRIu64, path,
              (uint64_t)facts.st_size, expected);
}

bool open_model_file(const char *path, model_file *file) {
  /* Given a bare name, dlopen would search the system's folders and not this one. */
  const int descriptor = realpath(path, file->path) ? open(file->path, O_RDONLY | O_NONBLOCK) : -1;
  if (descriptor < 0) return FAIL("cannot read %s: %s", path, strerror(errno));
  const bool whole = check_whole(path, descriptor);
  close(descriptor);
  if (!whole) return false;
  /* Lazily, so that a model that needs a newer libruntime gets as far as the version check. */
  file->library = dlopen(file->path, RTLD_LAZY | RTLD_LOCAL);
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

bool own_file_path(const model_file *file, int32_t index, char path[MODEL_PATH_ROOM]) {
  if (index > file->program->file_count) return false;
  const char *name = strrchr(file->path, '/') + 1;
  snprintf(path, MODEL_PATH_ROOM, "%.*s%s", (int)(name - file->path), file->path,
           index ? file->program->files[index - 1].path : name);
  return true;
}
