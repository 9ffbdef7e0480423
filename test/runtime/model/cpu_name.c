/* Prints the CPU device's name, which tells its threads and kernels, even where there is a GPU. */
#include <stdio.h>

#include "onnx-to-hip/runtime.h"

int main(void) {
  const rt_context_options options = {.struct_size = sizeof options, .backend = "cpu"};
  rt_context *context = NULL;
  const rt_status status = rt_context_create(&options, &context);
  puts(status == RT_OK ? rt_context_describe(context)->device : rt_context_error(context));
  rt_context_destroy(context);
  return status != RT_OK;
}
