/* One thread is the whole team that draws a row's token. */
#include "cpu_ops.h"
#include "tables/drawing.h"

RT_PORTABLE rt_tally joinTeam(rt_team team, rt_tally own, float temperature) {
  (void)team, (void)temperature;
  return own;
}

static void draw_row(const void *job, int64_t row) { rt_draw_row(job, row, (rt_team){0, 1}); }

rt_status rt_cpu_draw(rt_device *device, const rt_sampling *job) {
  return rt_cpu_spread(device, draw_row, job, job->rows, (double)job->width * RT_CPU_ELEMENT_COST);
}
