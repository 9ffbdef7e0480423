/* A workgroup is the team that draws one row's token. */
#ifndef RUNTIME_KERNELS_SAMPLING_DRAW_H
#define RUNTIME_KERNELS_SAMPLING_DRAW_H

#include "kernels/common/workgroup.h"
#include "tables/drawing.h"

/* Ranks are distinct, so both lanes of a pair add in one order, and all get the same bits. */
RT_PORTABLE rt_tally joinTeam(rt_team team, rt_tally own, float temperature) {
  return reduceWorkgroup(Grid{{1, team.size}}, own, rt_tally{},
                         [&](rt_tally a, rt_tally b)
                             RT_LAMBDA { return rt_join_tallies(a, b, temperature); });
}

RT_DEVICE void draw(const rt_sampling &job, const Grid &grid) {
  for (int64_t row = arch::groupX(); row < job.rows; row += grid.groups)
    rt_draw_row(&job, row, {arch::thread(), grid.threads});
}

#endif
