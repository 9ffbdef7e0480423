#include "output_file.h"

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report.h"

enum { MOST_LINKS = 40 }; /* As in Linux. */

/* Functions here that return an int return an errno value. */
static bool check(const output_file *file, int failure) {
  return !failure || FAIL("cannot write %s: %s", file->path, strerror(failure));
}

static const char *last_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

static int beside(const char *path, const char *name, char result[PATH_MAX]) {
  const int folder_length = *name == '/' ? 0 : (int)(last_name(path) - path);
  const int length = snprintf(result, PATH_MAX, "%.*s%s", folder_length, path, name);
  return length < PATH_MAX ? 0 : ENAMETOOLONG;
}

static bool has_model_suffix(const char *path) {
  static const char *const patterns[] = {"*.onnx", "*.onnx[._]data*", "*.mlir", "*.safetensors"};
  for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++)
    if (fnmatch(patterns[i], last_name(path), FNM_CASEFOLD) == 0) return true;
  return false;
}

/* Unlike realpath, this also follows a link to a file that is not there yet. */
static int follow_links(output_file *file) {
  char *target = file->target;
  int failure = beside("", file->path, target);
  for (int i = 0; i <= MOST_LINKS && !failure; i++) {
    char text[PATH_MAX + 1] = "", link[PATH_MAX];
    file->is_named_like_a_model |= has_model_suffix(target);
    if (readlink(target, text, PATH_MAX) < 0) return 0;
    memcpy(link, target, PATH_MAX);
    failure = beside(link, text, target);
  }
  return failure ? failure : ELOOP;
}

static int locate(output_file *file) {
  file->exists = stat(file->path, &file->facts) == 0;
  if (!file->exists && errno != ENOENT) return errno;
  if (file->exists && S_ISDIR(file->facts.st_mode)) return EISDIR;
  int failure = follow_links(file);
  if (failure || file->exists) return failure;
  char folder[PATH_MAX];
  failure = beside(file->target, ".", folder);
  return failure || stat(folder, &file->facts) == 0 ? failure : errno;
}

bool locate_output(const char *path, output_file *file) {
  file->path = path;
  return check(file, locate(file));
}

static bool is_same_node(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool is_same_output(const output_file *a, const output_file *b) {
  return is_same_node(&a->facts, &b->facts) &&
         (a->exists || strcmp(last_name(a->target), last_name(b->target)) == 0);
}

bool would_overwrite(const output_file *file, const char *path) {
  struct stat facts;
  return file->exists && stat(path, &facts) == 0 && is_same_node(&file->facts, &facts);
}

static int write_and_close(FILE *stream, const rt_span *pieces, int count) {
  int failure = 0;
  for (int i = 0; i < count && !failure; i++)
    if (pieces[i].bytes && fwrite(pieces[i].data, pieces[i].bytes, 1, stream) != 1) failure = errno;
  /* Some file systems tell of a full disk only here. EINVAL is for what cannot be synchronized. */
  if (!failure && (fflush(stream) != 0 || (fsync(fileno(stream)) != 0 && errno != EINVAL)))
    failure = errno;
  if (fclose(stream) != 0 && !failure) failure = errno;
  return failure;
}

static int write_descriptor_and_close(int descriptor, const rt_span *pieces, int count) {
  FILE *stream = fdopen(descriptor, "wb");
  if (stream) return write_and_close(stream, pieces, count);
  const int failure = errno;
  close(descriptor);
  return failure;
}

static mode_t mode_of(const output_file *file) {
  const mode_t mask = umask(0);
  umask(mask);
  return file->exists ? file->facts.st_mode & 0777 : 0666 & ~mask;
}

/* A path under /proc may also lead to a regular file that has no name any more. */
static bool is_replaceable(const output_file *file) {
  return !file->exists || (S_ISREG(file->facts.st_mode) && would_overwrite(file, file->target));
}

/* The shell may be appending to that file, or gathering several commands' output in it. */
static bool is_standard_output(const output_file *file) {
  struct stat facts;
  return file->exists && fstat(STDOUT_FILENO, &facts) == 0 && is_same_node(&file->facts, &facts);
}

static int stage(output_file *file, const rt_span *pieces, int count) {
  if (is_standard_output(file)) {
    const int descriptor = dup(STDOUT_FILENO);
    return descriptor < 0 ? errno : write_descriptor_and_close(descriptor, pieces, count);
  }
  if (!is_replaceable(file)) {
    FILE *stream = fopen(file->path, "wb");
    return stream ? write_and_close(stream, pieces, count) : errno;
  }
  const int failure = beside(file->target, ".hip-run-XXXXXX", file->temporary);
  const int descriptor = failure ? -1 : mkstemp(file->temporary);
  if (descriptor < 0) {
    *file->temporary = '\0';
    return failure ? failure : errno;
  }
  fchmod(descriptor, mode_of(file)); /* Some file systems have no modes, which is no failure. */
  return write_descriptor_and_close(descriptor, pieces, count);
}

bool stage_output(output_file *file, const rt_span *pieces, int count) {
  return check(file, stage(file, pieces, count));
}

bool commit_output(output_file *file) {
  if (*file->temporary && rename(file->temporary, file->target) != 0) return check(file, errno);
  *file->temporary = '\0';
  return true;
}

static const output_file *volatile guarded;
static volatile sig_atomic_t guarded_count;

void discard_outputs(void) {
  for (int i = 0; i < guarded_count; i++)
    if (*guarded[i].temporary) unlink(guarded[i].temporary);
  guarded_count = 0;
}

static void discard_and_end(int number) {
  discard_outputs();
  signal(number, SIG_DFL);
  raise(number);
}

void guard_outputs(const output_file *files, int count) {
  static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
  guarded = files;
  guarded_count = count;
  for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
    if (signal(endings[i], SIG_IGN) != SIG_IGN) signal(endings[i], discard_and_end); /* nohup. */
}
