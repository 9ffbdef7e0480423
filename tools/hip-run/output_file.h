/* Replacing output files: all are written under temporary names before the first is renamed. */
#ifndef HIP_RUN_OUTPUT_FILE_H
#define HIP_RUN_OUTPUT_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "onnx-to-hip/runtime.h"

/* Starts zeroed. */
typedef struct output_file {
  const char *path;      /* As the user gave it. */
  char target[PATH_MAX]; /* Where its links lead, since a link stays a link. */
  bool exists;
  bool is_named_like_a_model; /* The path is, or a link on the way, or the target. */
  struct stat facts;          /* Of the file, or else of its folder. */
  char temporary[PATH_MAX];   /* Empty while there is none. */
} output_file;

/* Finds where the path leads, and writes nothing. */
bool locate_output(const char *path, output_file *file);
bool is_same_output(const output_file *a, const output_file *b);
bool would_overwrite(const output_file *file, const char *path);

/* A pipe or a device gets the pieces at once. Any other file is as it was until commit_output. */
bool stage_output(output_file *file, const rt_span *pieces, int count);
bool commit_output(output_file *file);

/* Until discard_outputs, a signal that ends the program first removes these files' temporaries. */
void guard_outputs(const output_file *files, int count);
/* Removes those that were not committed. */
void discard_outputs(void);

#endif
