#include "device_memory.h"

#include <pthread.h>
#include <stddef.h>

#include "model/embedding.h"

/* Each run allocates its outputs, and the driver is slow at that. So freed blocks are kept. */
enum { MOST_IDLE_BLOCKS = 512, MOST_IDLE_BYTES = 256 << 20, LEAST_BLOCK_BYTES = 256 };

typedef struct block {
  void *data;
  size_t bytes;
  bool is_idle;
  struct block *next;
} block;

struct device_memory {
  OrtAllocator allocator; /* First, so that it leads to the rest. */
  OrtDataTransferImpl transfer;
  const OrtApi *api;
  OrtMemoryInfo *info;
  void (*let_go)(void *owner);
  void *owner;
  pthread_mutex_t lock; /* Of all that follows. */
  rt_context *context;
  block *blocks; /* The last that was taken or given comes first. */
};

/* Up to an eighth more, so that a cache which grows by a token mostly fits the block before. */
static size_t rounded(size_t bytes) {
  size_t step = LEAST_BLOCK_BYTES;
  while (step < bytes / 16) step *= 2;
  return bytes > SIZE_MAX - step ? bytes : (bytes + step - 1) / step * step;
}

static void free_idle_blocks(device_memory *memory, size_t kept_blocks, size_t kept_bytes) {
  for (block **link = &memory->blocks; *link;) {
    block *each = *link;
    const bool is_kept = !each->is_idle || (kept_blocks && each->bytes <= kept_bytes);
    if (is_kept && each->is_idle) kept_blocks--, kept_bytes -= each->bytes;
    if (is_kept) {
      link = &each->next;
      continue;
    }
    *link = each->next;
    rt_device_free(memory->context, each->data);
    free(each);
  }
}

static block *new_block(device_memory *memory, size_t bytes) {
  void *data = NULL;
  if (rt_device_alloc(memory->context, bytes, &data) != RT_OK) {
    free_idle_blocks(memory, 0, 0);
    if (rt_device_alloc(memory->context, bytes, &data) != RT_OK) return NULL;
  }
  block *made = malloc(sizeof *made);
  if (made)
    *made = (block){.data = data, .bytes = bytes};
  else
    rt_device_free(memory->context, data);
  return made;
}

static void put_first(device_memory *memory, block *given, bool is_idle) {
  given->is_idle = is_idle;
  given->next = memory->blocks;
  memory->blocks = given;
}

void *take_device_memory(device_memory *memory, size_t bytes) {
  if (!bytes) return NULL;
  const size_t size = rounded(bytes);
  pthread_mutex_lock(&memory->lock);
  block **link = &memory->blocks;
  while (*link && !((*link)->is_idle && (*link)->bytes == size)) link = &(*link)->next;
  block *found = *link;
  if (found)
    *link = found->next;
  else
    found = new_block(memory, size);
  if (found) put_first(memory, found, false);
  void *data = found ? found->data : NULL;
  pthread_mutex_unlock(&memory->lock);
  return data;
}

void give_device_memory(device_memory *memory, void *data) {
  pthread_mutex_lock(&memory->lock);
  block **link = &memory->blocks;
  while (*link && (*link)->data != data) link = &(*link)->next;
  block *found = *link;
  if (found) {
    *link = found->next;
    put_first(memory, found, true);
    free_idle_blocks(memory, MOST_IDLE_BLOCKS, MOST_IDLE_BYTES);
  }
  pthread_mutex_unlock(&memory->lock);
}

static void *allocate_for_ort(OrtAllocator *given, size_t bytes) {
  return take_device_memory((device_memory *)given, bytes);
}

static void free_for_ort(OrtAllocator *given, void *data) {
  give_device_memory((device_memory *)given, data);
}

static const OrtMemoryInfo *describe(const OrtAllocator *given) {
  return ((const device_memory *)given)->info;
}

static device_memory *memory_of(const OrtDataTransferImpl *transfer) {
  return (device_memory *)((char *)transfer - offsetof(device_memory, transfer));
}

static bool is_ours(const device_memory *memory, const OrtMemoryDevice *place) {
  const OrtEpApi *api = memory->api->GetEpApi();
  return api->MemoryDevice_AreEqual(place, api->MemoryInfo_GetMemoryDevice(memory->info));
}

static bool is_hosts(const device_memory *memory, const OrtMemoryDevice *place) {
  const OrtEpApi *api = memory->api->GetEpApi();
  return api->MemoryDevice_GetDeviceType(place) == OrtMemoryInfoDeviceType_CPU ||
         api->MemoryDevice_GetMemoryType(place) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

static bool can_copy(const OrtDataTransferImpl *given, const OrtMemoryDevice *from,
                     const OrtMemoryDevice *to) {
  const device_memory *memory = memory_of(given);
  return is_ours(memory, from) ? is_ours(memory, to) || is_hosts(memory, to)
                               : is_hosts(memory, from) && is_ours(memory, to);
}

int32_t memory_holding(const device_memory *memory, const OrtValue *value) {
  return is_hosts(memory, memory->api->GetEpApi()->Value_GetMemoryDevice(value)) ? RT_MEMORY_HOST
                                                                                 : RT_MEMORY_DEVICE;
}

void copy_tensor(task *own, rt_context *context, const rt_tensor *to, const rt_tensor *from) {
  const uint64_t bytes = from->bytes;
  if (to->data == from->data) return;
  if (from->memory == RT_MEMORY_HOST && to->memory == RT_MEMORY_HOST)
    memcpy(to->data, from->data, bytes);
  else if (from->memory == RT_MEMORY_HOST)
    check_runtime(own, context, rt_copy_to_device(context, to->data, from->data, bytes));
  else if (to->memory == RT_MEMORY_HOST)
    check_runtime(own, context, rt_copy_to_host(context, to->data, from->data, bytes));
  else
    check_runtime(own, context, rt_private_copy_on_device(context, to->data, from->data, bytes));
}

typedef struct copying {
  device_memory *memory;
  const OrtValue **sources;
  OrtValue **targets;
  size_t count;
} copying;

static void copy_locked(task *own, void *argument) {
  const copying *job = argument;
  for (size_t i = 0; i < job->count; i++) {
    rt_tensor from = {.memory = memory_holding(job->memory, job->sources[i])},
              to = {.memory = memory_holding(job->memory, job->targets[i])};
    size_t bytes = 0, room = 0;
    ORT(own, GetTensorSizeInBytes, job->sources[i], &bytes);
    ORT(own, GetTensorSizeInBytes, job->targets[i], &room);
    if (bytes > room)
      fail(own, ORT_INVALID_ARGUMENT, "cannot copy %zu bytes into a tensor of %zu", bytes, room);
    ORT(own, GetTensorData, job->sources[i], (const void **)&from.data);
    ORT(own, GetTensorMutableData, job->targets[i], &to.data);
    from.bytes = bytes;
    copy_tensor(own, job->memory->context, &to, &from);
  }
}

static OrtStatus *copy_tensors(OrtDataTransferImpl *given, const OrtValue **sources,
                               OrtValue **targets, OrtSyncStream **streams, size_t count) {
  (void)streams;
  device_memory *memory = memory_of(given);
  pthread_mutex_lock(&memory->lock);
  OrtStatus *status =
      run_task(memory->api, copy_locked, &(copying){memory, sources, targets, count});
  pthread_mutex_unlock(&memory->lock);
  return status;
}

static void release_transfer(OrtDataTransferImpl *given) {
  const device_memory *memory = memory_of(given);
  memory->let_go(memory->owner);
}

device_memory *create_device_memory(task *own, rt_context *context, uint32_t vendor,
                                    void (*let_go)(void *), void *owner) {
  OrtMemoryInfo *info = NULL;
  /* onnxruntime-genai asks for it by this name. */
  ORT(own, CreateMemoryInfo_V2, "Hip", OrtMemoryInfoDeviceType_GPU, vendor,
      rt_context_describe(context)->device_number, OrtDeviceMemoryType_DEFAULT, 0,
      OrtDeviceAllocator, &info);
  device_memory *made = calloc(1, sizeof *made);
  if (!made) {
    own->api->ReleaseMemoryInfo(info);
    fail(own, ORT_FAIL, "out of host memory");
  }
  made->info = info;
  made->allocator = (OrtAllocator){ORT_API_VERSION, .Alloc = allocate_for_ort, .Free = free_for_ort,
                                   .Info = describe};
  made->transfer = (OrtDataTransferImpl){ORT_API_VERSION, release_transfer, can_copy, copy_tensors};
  made->api = own->api;
  made->let_go = let_go;
  made->owner = owner;
  made->context = context;
  pthread_mutex_init(&made->lock, NULL);
  return made;
}

void destroy_device_memory(device_memory *memory) {
  if (!memory) return;
  for (block *each = memory->blocks; each; each = each->next) each->is_idle = true;
  free_idle_blocks(memory, 0, 0);
  memory->api->ReleaseMemoryInfo(memory->info);
  pthread_mutex_destroy(&memory->lock);
  free(memory);
}

OrtAllocator *allocator_of(device_memory *memory) { return &memory->allocator; }
OrtDataTransferImpl *transfer_of(device_memory *memory) { return &memory->transfer; }
