#include "progress_bar.h"

#include <stdio.h>
#include <unistd.h>

static const char full[] = "####################";
enum { BAR_WIDTH = sizeof full - 1, LINE_WIDTH = 60 };

static int draw(void *user_data, uint64_t loaded_bytes, uint64_t total_bytes) {
  progress_bar *bar = user_data;
  if (!total_bytes) return 0;
  const int percent = (int)((double)loaded_bytes / (double)total_bytes * 100);
  if (bar->visible && percent == bar->percent) return 0;
  *bar = (progress_bar){true, percent};
  const bool large = total_bytes >= 1000000000;
  fprintf(stderr, "\rloading weights [%-*.*s] %3d%% of %.1f %s", BAR_WIDTH,
          percent * BAR_WIDTH / 100, full, percent, (double)total_bytes / (large ? 1e9 : 1e6),
          large ? "GB" : "MB");
  return 0;
}

rt_context_options with_progress(rt_context_options options, progress_bar *bar) {
  options.load_progress = isatty(STDERR_FILENO) ? draw : NULL;
  options.user_data = bar;
  return options;
}

void erase_progress_bar(progress_bar *bar) {
  if (bar->visible) fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
  bar->visible = false;
}
