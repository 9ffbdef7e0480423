/* Brings a program's constants to the device, from its own binary or from its data files. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "own_folder.h"
#include "state.h"
#include "tensors.h"

/* Only this much of a file is mapped at a time, so that memory peaks at one copy of the weights. */
enum { WINDOW_BYTES = 32 << 20 };

typedef struct data_file {
  char path[2 * PATH_MAX];
  int descriptor;
  uint64_t bytes;
} data_file;

static rt_status system_failure(rt_error *error, const char *action, const data_file *file) {
  return rt_fail(error, errno == ENOMEM ? RT_OUT_OF_MEMORY : RT_FILE_ERROR,
                 "cannot %s data file %s: %s", action, file->path, strerror(errno));
}

static rt_status check_file(rt_error *error, const data_file *file) {
  struct stat facts;
  if (fstat(file->descriptor, &facts) != 0) return system_failure(error, "examine", file);
  if (!S_ISREG(facts.st_mode))
    return rt_fail(error, RT_FILE_ERROR, "data file %s is not a regular file", file->path);
  if ((uint64_t)facts.st_size != file->bytes)
    return rt_fail(error, RT_FILE_ERROR,
                   "data file %s has %" PRIu64 " bytes, expected the %" PRIu64
                   " that it had when the model was compiled",
                   file->path, (uint64_t)facts.st_size, file->bytes);
  return RT_OK;
}

static rt_status open_file(rt_error *error, const rt_program *program, int32_t index,
                           data_file *file) {
  const rt_program_file *recorded = &program->files[index];
  char folder[PATH_MAX];
  if (!rt_own_folder(program, folder))
    return rt_fail(error, RT_FILE_ERROR, "cannot find data file %s: the model's folder is unknown",
                   recorded->path);
  snprintf(file->path, sizeof file->path, "%s/%s", folder, recorded->path);
  file->bytes = recorded->bytes;
  /* Without O_NONBLOCK, a named pipe in the file's place would hang. */
  file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file->descriptor < 0) return system_failure(error, "open", file);
  const rt_status status = check_file(error, file);
  if (status != RT_OK) close(file->descriptor);
  return status;
}

static rt_status copy_from_file(rt_context *context, const data_file *file,
                                const rt_program_constant *constant, char *device) {
  if (constant->offset > file->bytes || constant->bytes > file->bytes - constant->offset)
    return rt_fail(&context->error, RT_FILE_ERROR, "it lies outside data file %s", file->path);
  const uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
  for (uint64_t done = 0; done < constant->bytes; done += WINDOW_BYTES) {
    const uint64_t left = constant->bytes - done, bytes = left < WINDOW_BYTES ? left : WINDOW_BYTES;
    const uint64_t offset = constant->offset + done, lead = offset % page;
    char *window = mmap(NULL, lead + bytes, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file->descriptor,
                        (off_t)(offset - lead));
    if (window == MAP_FAILED) return system_failure(&context->error, "map", file);
    const rt_status status = rt_copy_to_device(context, device + done, window + lead, bytes);
    munmap(window, lead + bytes);
    RT_TRY(status);
  }
  return RT_OK;
}

/* Uploads the constants of one source: a file's index, or RT_EMBEDDED with no file. */
static rt_status upload_from(rt_context *context, const rt_program *program, int32_t source,
                             const data_file *file, void **constants) {
  for (int32_t i = 0; i < program->constant_count; i++) {
    const rt_program_constant *constant = &program->constants[i];
    if (constant->file != source) continue;
    rt_status status = rt_device_alloc(context, constant->bytes, &constants[i]);
    if (status == RT_OK)
      status = file ? copy_from_file(context, file, constant, constants[i])
                    : rt_copy_to_device(context, constants[i], constant->data, constant->bytes);
    RT_TRY(rt_locate_tensor(&context->error, status, "constant", constant->name));
  }
  return RT_OK;
}

rt_status rt_upload_weights(rt_context *context, const rt_program *program, void **constants) {
  data_file file = {.descriptor = -1};
  /* A missing last file should not wait for gigabytes of the others. */
  for (int32_t i = 0; i < program->file_count; i++) {
    RT_TRY(open_file(&context->error, program, i, &file));
    close(file.descriptor);
  }
  for (int32_t i = 0; i < program->file_count; i++) {
    RT_TRY(open_file(&context->error, program, i, &file));
    const rt_status status = upload_from(context, program, i, &file, constants);
    close(file.descriptor);
    RT_TRY(status);
  }
  return upload_from(context, program, RT_EMBEDDED, NULL, constants);
}
