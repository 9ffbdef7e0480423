/* Memory pools, all of which are the host's heap, and copies, which are done at once. */
#include <stdlib.h>

#include "mock.h"

enum { PAGE = 4096 };

/* A pool's handle is its agent's, plus one of these. */
enum { FINE, ARGUMENTS, COARSE, LDS, KINDS };

static const mock_agent *owner_of(hsa_amd_memory_pool_t pool) {
  return object_of(pool.handle - pool.handle % KINDS);
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data) {
  const bool is_host = ((const mock_agent *)object_of(agent.handle))->number < 0;
  hsa_status_t status = HSA_STATUS_SUCCESS;
  for (int kind = is_host ? FINE : COARSE; kind <= (is_host ? COARSE : LDS) && !status; kind++)
    status = visit((hsa_amd_memory_pool_t){agent.handle + (uint64_t)kind}, data);
  return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool,
                                          hsa_amd_memory_pool_info_t attribute, void *value) {
  static const uint32_t flags[KINDS] = {[FINE] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED,
                                        [ARGUMENTS] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED |
                                                      HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT,
                                        [COARSE] = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED};
  const uint64_t kind = pool.handle % KINDS;
  if (attribute == HSA_AMD_MEMORY_POOL_INFO_SEGMENT)
    return ANSWER(value, hsa_amd_segment_t,
                  kind == LDS ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
  if (attribute == HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)
    return ANSWER(value, uint32_t, flags[kind]);
  if (attribute == HSA_AMD_MEMORY_POOL_INFO_SIZE)
    return ANSWER(value, size_t, kind == LDS ? LDS_BYTES : owner_of(pool)->memory_bytes);
  return ANSWER(value, size_t, PAGE); /* HIP's other questions are about granules. */
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void *value) {
  const bool reaches = owner_of(pool)->number < 0 || owner_of(pool) == object_of(agent.handle);
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS)
    return ANSWER(value, hsa_amd_memory_pool_access_t,
                  reaches ? HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT
                          : HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED);
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS) return ANSWER(value, uint32_t, 1);
  return ANSWER(value, hsa_amd_memory_pool_link_info_t, .link_type = HSA_AMD_LINK_INFO_TYPE_PCIE,
                .atomic_support_32bit = true, .atomic_support_64bit = true);
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t bytes, uint32_t flags,
                                          void **memory) {
  const bool fits =
      bytes <= owner_of(pool)->memory_bytes && posix_memalign(memory, PAGE, bytes) == 0;
  return fits ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_amd_memory_pool_free(void *memory) {
  free(memory);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t count, const hsa_agent_t *agents,
                                         const uint32_t *flags, const void *memory) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_coherency_set_type(hsa_agent_t agent, hsa_amd_coherency_type_t type) {
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void *host, size_t bytes, hsa_agent_t *agents, int count,
                                         hsa_amd_memory_pool_t pool, uint32_t flags,
                                         void **locked) {
  *locked = host;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_unlock(void *host) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_amd_pointer_info(const void *address, hsa_amd_pointer_info_t *info,
                                  void *(*allocate)(size_t), uint32_t *count,
                                  hsa_agent_t **agents) {
  info->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_memory_copy(void *to, const void *from, size_t bytes) {
  memmove(to, from, bytes);
  return HSA_STATUS_SUCCESS;
}

/* Whatever a copy depends on was done when it was queued. */
hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t to_agent, const void *from,
                                       hsa_agent_t from_agent, size_t bytes, uint32_t count,
                                       const hsa_signal_t *awaited, hsa_signal_t done) {
  memmove(to, from, bytes);
  complete(done);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void *to, hsa_agent_t to_agent, const void *from,
                                                 hsa_agent_t from_agent, size_t bytes,
                                                 uint32_t count, const hsa_signal_t *awaited,
                                                 hsa_signal_t done, hsa_amd_sdma_engine_id_t engine,
                                                 bool forced) {
  return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, count, awaited, done);
}

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t to, hsa_agent_t from, uint32_t *idle) {
  return ANSWER(idle, uint32_t, HSA_AMD_SDMA_ENGINE_0 | HSA_AMD_SDMA_ENGINE_1);
}
