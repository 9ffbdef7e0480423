/* Brings a program's constants to the device, from its own binary or from its data files. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "arithmetic.h"
#include "cpu/ops.h"
#include "load.h"
#include "own_folder.h"
#include "state.h"
#include "tensors.h"

/* A constant goes up in pieces, so that memory peaks at one copy of the weights. A piece is small
 * enough to stay in the cache until it is copied, though one part may pass this size. */
enum { PIECE_BYTES = 4 << 20 };
/* A piece that is read into its place need not fit the cache, and has work for more threads. */
enum { DIRECT_PIECE_BYTES = 32 << 20, HUGE_PAGE = 2 << 20, SMALL_SLICE = 256 << 10 };

typedef struct data_file {
  char path[2 * PATH_MAX];
  int descriptor;
  uint64_t bytes;
  struct timespec modified; /* As it was opened. */
} data_file;

static rt_status system_failure(rt_error *error, const char *action, const data_file *file) {
  return rt_fail(error, errno == ENOMEM ? RT_OUT_OF_MEMORY : RT_FILE_ERROR,
                 "cannot %s data file %s: %s", action, file->path, strerror(errno));
}

static rt_status check_file(rt_error *error, data_file *file) {
  struct stat facts;
  if (fstat(file->descriptor, &facts) != 0) return system_failure(error, "examine", file);
  if (!S_ISREG(facts.st_mode))
    return rt_fail(error, RT_FILE_ERROR, "data file %s is not a regular file", file->path);
  if ((uint64_t)facts.st_size != file->bytes)
    return rt_fail(error, RT_FILE_ERROR,
                   "data file %s has %" PRIu64 " bytes, expected the %" PRIu64
                   " that it had when the model was compiled",
                   file->path, (uint64_t)facts.st_size, file->bytes);
  file->modified = facts.st_mtim;
  return RT_OK;
}

static rt_status changed(rt_error *error, const data_file *file) {
  return rt_fail(error, RT_FILE_ERROR, "data file %s changed while it was being read", file->path);
}

/* Or the weights might be half old and half new. */
static rt_status check_unchanged(rt_error *error, data_file *file) {
  const struct timespec opened = file->modified;
  RT_TRY(check_file(error, file));
  const bool same =
      opened.tv_sec == file->modified.tv_sec && opened.tv_nsec == file->modified.tv_nsec;
  return same ? RT_OK : changed(error, file);
}

typedef struct file_read {
  int descriptor;
  uint64_t offset, bytes, slice_bytes;
  uint8_t *to;
  atomic_int failure; /* An errno value, or EOF. */
} file_read;

/* Not mapped, since a file that shrinks or fails would then end the process with SIGBUS. */
static void read_slice(const void *argument, int64_t slice) {
  file_read *job = (file_read *)argument;
  const uint64_t end = rt_min((slice + 1) * job->slice_bytes, job->bytes);
  for (uint64_t at = slice * job->slice_bytes; at < end && !job->failure;) {
    const ssize_t count = pread(job->descriptor, job->to + at, end - at, (off_t)(job->offset + at));
    if (count == 0) job->failure = EOF;
    if (count < 0 && errno != EINTR) job->failure = errno;
    if (count > 0) at += (uint64_t)count;
  }
}

/* On the CPU, most of the time goes to the system's clearing of new pages, which threads share. */
static rt_status read_range(rt_context *context, const data_file *file, uint64_t offset,
                            uint64_t bytes, uint8_t *to) {
  file_read job = {file->descriptor, offset, bytes, bytes, to, 0};
  if (context->backend == &rt_cpu_backend) {
    job.slice_bytes = bytes > HUGE_PAGE ? HUGE_PAGE : SMALL_SLICE;
    RT_TRY(rt_cpu_spread(context->device, read_slice, &job, rt_ceil_div(bytes, job.slice_bytes),
                         (double)rt_min(bytes, job.slice_bytes) * RT_CPU_ELEMENT_COST));
  } else {
    read_slice(&job, 0);
  }
  if (job.failure == EOF) return changed(&context->error, file);
  errno = job.failure;
  return job.failure ? system_failure(&context->error, "read", file) : RT_OK;
}

static rt_status open_file(rt_error *error, const rt_program *program, int32_t index,
                           data_file *file) {
  const rt_program_file *recorded = &program->files[index];
  char folder[PATH_MAX];
  if (!rt_own_folder(program, folder)) {
    rt_fail(error, RT_FILE_ERROR, "cannot find data file %s: the model's folder is unknown",
            recorded->path);
    return RT_FILE_ERROR;
  }
  snprintf(file->path, sizeof file->path, "%s/%s", folder, recorded->path);
  file->bytes = recorded->bytes;
  /* Without O_NONBLOCK, a named pipe in the file's place would hang. */
  file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file->descriptor < 0) return system_failure(error, "open", file);
  const rt_status status = check_file(error, file);
  if (status != RT_OK) close(file->descriptor);
  return status;
}

uint64_t rt_weight_bytes(const rt_program *program) {
  uint64_t bytes = 0;
  for (int32_t i = 0; i < program->constant_count; i++) bytes += program->constants[i].bytes;
  return bytes;
}

typedef struct loader {
  rt_context *context;
  uint64_t loaded_bytes, total_bytes;
} loader;

static rt_status advance(loader *loading, uint64_t bytes) {
  rt_context *context = loading->context;
  loading->loaded_bytes += bytes;
  if (context->load_progress &&
      context->load_progress(context->user_data, loading->loaded_bytes, loading->total_bytes))
    return rt_fail(&context->error, RT_CANCELLED, "load_progress cancelled the load");
  return RT_OK;
}

/* One constant on its way to the device. */
typedef struct upload {
  rt_context *context;
  const rt_program_constant *constant;
  const data_file *file; /* NULL if the constant is embedded. */
  rt_load_plan plan;
  uint8_t *stored, *rearranged; /* Room for a piece, if the file and the plan need it. */
  uint8_t *device;
} upload;

static rt_status send_piece(const upload *job, int64_t first, int64_t parts,
                            const uint8_t *stored) {
  const rt_load_plan *plan = &job->plan;
  const rt_program_load *load = job->constant->load;
  for (int64_t i = 0; plan->check && i < parts; i++)
    RT_TRY(plan->check(&job->context->error, load, stored + i * plan->stored_bytes));
  for (int64_t i = 0; plan->rearrange && i < parts; i++)
    plan->rearrange(load, stored + i * plan->stored_bytes,
                    job->rearranged + i * plan->device_bytes);
  return rt_copy_to_device(job->context, job->device + first * plan->device_bytes,
                           plan->rearrange ? job->rearranged : stored, parts * plan->device_bytes);
}

static rt_status read_and_send_piece(const upload *job, int64_t first, int64_t parts) {
  const uint64_t skipped = first * job->plan.stored_bytes, bytes = parts * job->plan.stored_bytes;
  if (!job->file)
    return send_piece(job, first, parts, (const uint8_t *)job->constant->data + skipped);
  uint8_t *room = job->stored ? job->stored : job->device + skipped;
  RT_TRY(read_range(job->context, job->file, job->constant->offset + skipped, bytes, room));
  return job->stored ? send_piece(job, first, parts, room) : RT_OK;
}

static rt_status upload_constant(loader *loading, const rt_program_constant *constant,
                                 const data_file *file, void **device) {
  rt_context *context = loading->context;
  if (file && (constant->offset > file->bytes || constant->bytes > file->bytes - constant->offset))
    return rt_fail(&context->error, RT_FILE_ERROR, "it lies outside data file %s", file->path);
  upload job = {.context = context, .constant = constant, .file = file};
  const rt_load_plan *plan = &job.plan;
  RT_TRY(rt_plan_load(&context->error, constant, &job.plan));
  RT_TRY(rt_device_alloc(context, constant->bytes, device));
  job.device = *device;

  /* The CPU's memory can be read into, which saves a copy. */
  const bool direct = context->backend == &rt_cpu_backend && !plan->rearrange && !plan->check;
  const int64_t piece_bytes = direct ? DIRECT_PIECE_BYTES : PIECE_BYTES;
  const int64_t step = rt_max(1, rt_min(piece_bytes / plan->device_bytes, plan->parts));
  const bool buffered = file && !direct;
  if (buffered) job.stored = malloc(step * plan->stored_bytes);
  if (plan->rearrange) job.rearranged = calloc(step, plan->device_bytes); /* Zeros pad the rows. */
  rt_status status = RT_OK;
  if ((buffered && !job.stored) || (plan->rearrange && !job.rearranged))
    status = rt_out_of_host_memory(&context->error);
  for (int64_t first = 0; first < plan->parts && status == RT_OK; first += step) {
    const int64_t parts = rt_min(step, plan->parts - first);
    status = read_and_send_piece(&job, first, parts);
    if (status == RT_OK) status = advance(loading, parts * plan->device_bytes);
  }
  free(job.stored);
  free(job.rearranged);
  return status;
}

static rt_status at_constant(rt_context *context, const rt_program_constant *constant,
                             rt_status status) {
  return rt_locate_tensor(&context->error, status, "constant", constant->name);
}

/* Uploads the constants of one source: a file's index, or RT_EMBEDDED with no file. */
static rt_status upload_from(loader *loading, const rt_program *program, int32_t source,
                             const data_file *file, void **constants) {
  for (int32_t i = 0; i < program->constant_count; i++) {
    const rt_program_constant *constant = &program->constants[i];
    if (constant->file == source)
      RT_TRY(at_constant(loading->context, constant,
                         upload_constant(loading, constant, file, &constants[i])));
  }
  return RT_OK;
}

rt_status rt_upload_weights(rt_context *context, const rt_program *program, void **constants) {
  data_file file = {.descriptor = -1};
  /* A missing last file or an unknown load should not wait for gigabytes of the others. */
  for (int32_t i = 0; i < program->constant_count; i++) {
    const rt_program_constant *constant = &program->constants[i];
    rt_load_plan plan;
    RT_TRY(at_constant(context, constant, rt_plan_load(&context->error, constant, &plan)));
  }
  for (int32_t i = 0; i < program->file_count; i++) {
    RT_TRY(open_file(&context->error, program, i, &file));
    close(file.descriptor);
  }
  loader loading = {.context = context, .total_bytes = rt_weight_bytes(program)};
  RT_TRY(advance(&loading, 0));
  for (int32_t i = 0; i < program->file_count; i++) {
    RT_TRY(open_file(&context->error, program, i, &file));
    rt_status status = upload_from(&loading, program, i, &file, constants);
    if (status == RT_OK) status = check_unchanged(&context->error, &file);
    close(file.descriptor);
    RT_TRY(status);
  }
  return upload_from(&loading, program, RT_EMBEDDED, NULL, constants);
}
