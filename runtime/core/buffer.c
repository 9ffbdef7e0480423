#include "buffer.h"

#include <stdlib.h>

#include "context.h"

static rt_status set_aside(rt_context *context, rt_buffer *buffer) {
  rt_buffer *outgrown = buffer->outgrown;
  if (buffer->captured) {
    outgrown = malloc(sizeof *outgrown);
    if (!outgrown) return rt_out_of_host_memory(&context->error);
    *outgrown = *buffer;
  } else {
    rt_device_free(context, buffer->data);
  }
  *buffer = (rt_buffer){.outgrown = outgrown};
  return RT_OK;
}

rt_status rt_buffer_reserve(rt_context *context, rt_buffer *buffer, size_t bytes) {
  const bool capturing = context->backend->is_capturing(context->device);
  if (bytes <= buffer->bytes) {
    buffer->captured |= capturing && !context->recording;
    return RT_OK;
  }
  if (capturing)
    return rt_fail(&context->error, RT_INVALID_ARGUMENT,
                   "working memory cannot grow to %zu bytes while the stream is being captured; "
                   "make the same call once before the capture",
                   bytes);
  context->growths++;
  RT_TRY(set_aside(context, buffer));
  RT_TRY(rt_device_alloc(context, bytes, &buffer->data));
  buffer->bytes = bytes;
  return RT_OK;
}

void rt_buffer_release(rt_context *context, rt_buffer *buffer) {
  rt_device_free(context, buffer->data);
  for (rt_buffer *old = buffer->outgrown; old;) {
    rt_buffer *older = old->outgrown;
    rt_device_free(context, old->data);
    free(old);
    old = older;
  }
  *buffer = (rt_buffer){0};
}
