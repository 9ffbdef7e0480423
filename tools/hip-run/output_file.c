#include "output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report.h"
#include "whole_file.h"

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

typedef struct contents {
  const output_file *file;
  const rt_span *pieces;
  int count;
} contents;

static int write_pieces(int descriptor, const contents *all) {
  for (const rt_span *piece = all->pieces; piece < all->pieces + all->count; piece++)
    for (uint64_t done = 0; done < piece->bytes;) {
      const ssize_t count =
          write(descriptor, (const char *)piece->data + done, piece->bytes - done);
      if (count < 0) return errno;
      done += (uint64_t)count;
    }
  return 0;
}

static int fill_replacement(int descriptor, void *argument) {
  const contents *all = argument;
  /* Some file systems have no modes, which is no failure. */
  if (all->file->exists) fchmod(descriptor, all->file->facts.st_mode & 0777);
  return write_pieces(descriptor, all);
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
  contents all = {file, pieces, count};
  if (is_standard_output(file)) return write_pieces(STDOUT_FILENO, &all);
  if (!is_replaceable(file)) {
    const int descriptor = open(file->path, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (descriptor < 0) return errno;
    const int failure = write_pieces(descriptor, &all);
    return close(descriptor) == 0 || failure ? failure : errno;
  }
  char name[32];
  uint64_t random = 0;
  if (getentropy(&random, sizeof random) != 0) return errno;
  snprintf(name, sizeof name, ".hip-run-%016" PRIx64, random);
  const int failure = beside(file->target, name, file->temporary);
  if (failure) *file->temporary = '\0';
  return failure ? failure : create_whole_file(file->temporary, fill_replacement, &all);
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
