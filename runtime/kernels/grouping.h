/* One workgroup lists the rows by group, with a counting sort, and cuts the list into tiles.
 * The order within a group is left to chance: no result depends on a row's place in its tile. */
#ifndef RUNTIME_KERNELS_GROUPING_H
#define RUNTIME_KERNELS_GROUPING_H

#include "matmul.h"
#include "routing.h"

struct GroupCounters {
  int32_t rows[RT_MAX_EXPERTS], nextRow[RT_MAX_EXPERTS], firstTile[RT_MAX_EXPERTS];
  int32_t tiles;
};
static_assert(sizeof(GroupCounters) == RT_GROUP_LDS_BYTES, "the launch provides this much LDS");
static_assert(RT_MAX_EXPERTS <= RT_GROUP_THREADS, "each group has a thread");

RT_DEVICE uint32_t ceilDiv(uint32_t a, uint32_t b) { return (a + b - 1) / b; }

RT_DEVICE int32_t sumOfEarlierLanes(int32_t value) {
  int32_t sum = value;
  RT_UNROLL
  for (int distance = 1; distance < arch::kLanes; distance *= 2) {
    const int32_t earlier = arch::shuffle(sum, (arch::lane() - distance) & (arch::kLanes - 1));
    if (arch::lane() >= distance) sum += earlier;
  }
  return sum - value;
}

/* For one wave. Each lane takes a run of groups. */
RT_DEVICE void placeGroups(GroupCounters &counters, int groups, int tileRows) {
  const int each = static_cast<int>(ceilDiv(groups, arch::kLanes));
  const int begin = arch::lane() * each, end = least(begin + each, groups);
  int32_t row = 0, tile = 0;
  for (int group = begin; group < end; group++) {
    row += counters.rows[group];
    tile += static_cast<int32_t>(ceilDiv(counters.rows[group], tileRows));
  }
  row = sumOfEarlierLanes(row);
  tile = sumOfEarlierLanes(tile);
  for (int group = begin; group < end; group++) {
    counters.nextRow[group] = row;
    counters.firstTile[group] = tile;
    row += counters.rows[group];
    tile += static_cast<int32_t>(ceilDiv(counters.rows[group], tileRows));
  }
  if (arch::lane() == arch::kLanes - 1) counters.tiles = tile;
}

/* Tiles of even size, since one with few rows would still decode all its weights. */
RT_DEVICE void cutIntoTiles(rt_tile *tiles, int group, int first, int count, int tileRows) {
  if (!count) return;
  const uint32_t granule = least<int>(RT_WMMA_GRANULE, tileRows);
  const int each = static_cast<int>(ceilDiv(count, ceilDiv(count, tileRows) * granule) * granule);
  for (int done = 0; done < count; done += each)
    *tiles++ = {group, first + done, least(each, count - done)};
}

RT_DEVICE void fillWithNans(uint16_t *row, int n) {
  for (int column = 0; column < n; column++) row[column] = 0x7E00;
}

RT_DEVICE void groupRows(const rt_group_job &job) {
  auto &counters = *reinterpret_cast<GroupCounters *>(arch::lds());
  const rt_rows &rows = job.rows;
  const int thread = arch::thread(), groups = job.routing.experts;
  if (thread < groups) counters.rows[thread] = 0;
  if (job.routing.logits)
    for (int token = arch::wave(); token < job.tokens; token += RT_GROUP_THREADS / arch::kLanes)
      routeToken(job, token);
  arch::barrier();

  for (int row = thread; row < rows.count; row += RT_GROUP_THREADS) {
    const int group = job.row_groups[row];
    if (group >= 0 && group < groups)
      arch::ldsAdd(&counters.rows[group], 1);
    else
      fillWithNans(job.output + static_cast<size_t>(row) * job.n, job.n);
  }
  arch::barrier();

  if (arch::wave() == 0) placeGroups(counters, groups, rows.tile_rows);
  arch::barrier();

  if (thread < groups)
    cutIntoTiles(rows.tiles + counters.firstTile[thread], thread, counters.nextRow[thread],
                 counters.rows[thread], rows.tile_rows);
  for (int tile = counters.tiles + thread; tile < rows.tile_count; tile += RT_GROUP_THREADS)
    rows.tiles[tile] = {};
  arch::barrier();

  for (int row = thread; row < rows.count; row += RT_GROUP_THREADS) {
    const int group = job.row_groups[row];
    if (group >= 0 && group < groups) rows.order[arch::ldsAdd(&counters.nextRow[group], 1)] = row;
  }
}

#endif
