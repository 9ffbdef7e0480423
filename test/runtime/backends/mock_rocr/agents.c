/* The system, and what its agents say about themselves. */
#include <hsa/hsa_ven_amd_loader.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "mock.h"

enum { MOST_AGENTS = 32, USUAL_GIB = 16, GIGAHERTZ = 1000000000 };

static mock_agent agents[MOST_AGENTS];
static int agent_count;

void give_up(const char *format, ...) {
  va_list values;
  va_start(values, format);
  fputs("mock ROCr: ", stderr);
  vfprintf(stderr, format, values);
  fputc('\n', stderr);
  va_end(values);
  abort();
}

void *must_allocate(size_t bytes) {
  void *memory = NULL;
  if (posix_memalign(&memory, 64, bytes) != 0) give_up("out of memory");
  return memset(memory, 0, bytes);
}

uint64_t nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * GIGAHERTZ + (uint64_t)now.tv_nsec;
}

hsa_status_t hsa_init(void) {
  agents[0] = (mock_agent){-1, "host", (size_t)64 << 30};
  agent_count = 1;
  const char *list = getenv("MOCK_ROCR_GPUS");
  for (; list && *list && agent_count < MOST_AGENTS; agent_count++) {
    mock_agent *gpu = &agents[agent_count];
    const int length = (int)strcspn(list, "/,");
    gpu->number = agent_count - 1;
    snprintf(gpu->chip, sizeof gpu->chip, "%.*s", length, list);
    gpu->memory_bytes = (list[length] == '/' ? strtoul(list + length + 1, NULL, 10) : USUAL_GIB)
                        << 30;
    list += strcspn(list, ",");
    list += *list == ',';
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down(void) { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_status_string(hsa_status_t status, const char **text) {
  *text = "an error of the mock";
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value) {
  if (attribute == HSA_SYSTEM_INFO_TIMESTAMP) return ANSWER(value, uint64_t, nanoseconds());
  if (attribute == HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY) return ANSWER(value, uint64_t, GIGAHERTZ);
  return ANSWER(value, bool, false); /* HIP asks only whether optional features exist. */
}

hsa_status_t hsa_system_extension_supported(uint16_t extension, uint16_t major, uint16_t minor,
                                            bool *result) {
  return ANSWER(result, bool, false);
}

hsa_status_t hsa_agent_extension_supported(uint16_t extension, hsa_agent_t agent, uint16_t major,
                                           uint16_t minor, bool *result) {
  return ANSWER(result, bool, false);
}

static hsa_status_t find_host_address(const void *on_device, const void **on_host) {
  *on_host = on_device;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t major, size_t bytes,
                                                  void *table) {
  if (extension != HSA_EXTENSION_AMD_LOADER) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  hsa_ven_amd_loader_1_00_pfn_t *loader = memset(table, 0, bytes);
  loader->hsa_ven_amd_loader_query_host_address = find_host_address;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
  hsa_status_t status = HSA_STATUS_SUCCESS;
  for (int i = 0; i < agent_count && status == HSA_STATUS_SUCCESS; i++)
    status = visit((hsa_agent_t){handle_of(&agents[i])}, data);
  return status;
}

static hsa_status_t answer_text(void *value, const char *start, const char *rest) {
  sprintf(value, "%s%s", start, rest);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
  typedef uint8_t extensions[128];
  typedef uint16_t sides[3];
  typedef uint32_t caches[4];
  static uint32_t flush_register;
  const mock_agent *own = object_of(agent.handle);
  const bool is_cdna = strncmp(own->chip, "gfx9", 4) == 0;
  switch ((int)attribute) {
  case HSA_AGENT_INFO_DEVICE:
    return ANSWER(value, hsa_device_type_t,
                  own->number < 0 ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
  case HSA_AGENT_INFO_NAME:
    return answer_text(value, own->chip, "");
  case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
    return answer_text(value, "Mock GPU", "");
  case HSA_AMD_AGENT_INFO_UUID:
    return answer_text(value, "GPU-", "0123456789abcdef");
  case HSA_AGENT_INFO_PROFILE:
    return ANSWER(value, hsa_profile_t, HSA_PROFILE_BASE);
  case HSA_AGENT_INFO_EXTENSIONS:
    return ANSWER(value, extensions, 0);
  case HSA_AGENT_INFO_VERSION_MAJOR:
  case HSA_AGENT_INFO_VERSION_MINOR:
    return ANSWER(value, uint16_t, 1);
  case HSA_AGENT_INFO_WAVEFRONT_SIZE:
    return ANSWER(value, uint32_t, is_cdna ? 64 : 32);
  case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU:
    return ANSWER(value, uint32_t, is_cdna ? 4 : 2);
  case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU:
    return ANSWER(value, uint32_t, 32);
  case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
  case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
    return ANSWER(value, uint32_t, 64);
  case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE:
    return ANSWER(value, uint32_t, MOST_THREADS);
  case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
    return ANSWER(value, sides, MOST_THREADS, MOST_THREADS, MOST_THREADS);
  case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
    return ANSWER(value, uint32_t, 1 << 14);
  case HSA_AGENT_INFO_CACHE_SIZE:
    return ANSWER(value, caches, 16 << 10, 4 << 20);
  case HSA_AMD_AGENT_INFO_CACHELINE_SIZE:
    return ANSWER(value, uint32_t, 64);
  case HSA_AMD_AGENT_INFO_BDFID:
    return ANSWER(value, uint32_t, (uint32_t)(own->number + 1) << 8);
  case HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY:
    return ANSWER(value, uint64_t, GIGAHERTZ);
  case HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES:
    return ANSWER(value, uint64_t, 0);
  case HSA_AMD_AGENT_INFO_HDP_FLUSH:
    return ANSWER(value, hsa_amd_hdp_flush_t, &flush_register, &flush_register);
  case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
  case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
    return ANSWER(value, bool, false);
  default:
    return ANSWER(value, uint32_t, 1); /* Clocks, revisions and counts of engines. */
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void *),
                                    void *data) {
  return visit((hsa_isa_t){agent.handle}, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void *value) {
  static const char triple[] = "amdgcn-amd-amdhsa--";
  const mock_agent *own = object_of(isa.handle);
  if (attribute == HSA_ISA_INFO_NAME) return answer_text(value, triple, own->chip);
  if (attribute != HSA_ISA_INFO_NAME_LENGTH) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  return ANSWER(value, uint32_t, (uint32_t)(sizeof triple + strlen(own->chip)));
}
