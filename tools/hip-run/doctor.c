/* One report on the machine's GPUs, to attach to a bug. */
#include "doctor.h"

#include <gnu/libc-version.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "allocation.h"
#include "core/inventory.h"
#include "core/tuning.h"
#include "report.h"

/* The home folder would give the user's name away. */
__attribute__((format(printf, 2, 3))) static void print_fact(const char *label, const char *format,
                                                             ...) {
  char text[4096];
  va_list values;
  va_start(values, format);
  vsnprintf(text, sizeof text, format, values);
  va_end(values);
  const char *home = getenv("HOME"), *rest = text;
  printf("  %-10s ", label);
  for (const char *found; home && strlen(home) > 1 && (found = strstr(rest, home));
       rest = found + strlen(home))
    printf("%.*s~", (int)(found - rest), rest);
  puts(rest);
  fflush(stdout);
}

static void print_system(void) {
  static const char *const prefixes[] = {"ONNX_TO_HIP_", "HSA_",  "HIP_",
                                         "ROCR_",        "ROCM_", "CUDA_VISIBLE_DEVICES="};
  struct utsname system = {0};
  uname(&system);
  printf("onnx-to-hip %s\n", rt_version());
  print_fact("system", "%s %s, %s, glibc %s", system.sysname, system.release, system.machine,
             gnu_get_libc_version());
  for (char **setting = environ; *setting; setting++)
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
      if (strncmp(*setting, prefixes[i], strlen(prefixes[i])) == 0)
        print_fact("setting", "%s", *setting);
}

static void print_backend(const char *name) {
  rt_error error;
  rt_inventory *found = allocate(sizeof *found);
  const rt_status status = rt_private_list_gpus(name, &error, found);
  printf("\nBack end %s\n", name);
  if (*found->runtime) {
    print_fact("driver", "%s", *found->driver ? found->driver : "none found");
    print_fact("runtime", "%s", found->runtime);
  } else if (*found->driver) {
    print_fact("driver", "%s", found->driver);
  }
  if (status != RT_OK) print_fact("no GPU", "%s", error.message);
  for (int32_t i = 0; i < found->count; i++) {
    const rt_card *card = &found->cards[i];
    char label[32];
    snprintf(label, sizeof label, "device %d", i);
    print_fact(label, "%s, %d compute units, %.1f GiB%s", card->name, card->compute_units,
               (double)card->memory_bytes / (1 << 30), card->integrated ? ", integrated" : "");
  }
  free(found);
}

static bool examine(rt_context *context) {
  const rt_context_info *info = rt_context_describe(context);
  const rt_device *device = rt_private_device(context);
  print_fact("in use", "back end %s, device %d: %s", info->backend, info->device_number,
             info->device);
  if (*info->notice) print_fact("notice", "%s", info->notice);
  if (!device->family) {
    puts("\nNo GPU is in use, so no kernel was checked.");
    return !*info->notice || FAIL("no GPU can be used");
  }
  print_fact("family", "%s", device->family->name);
  if (device->tuned_count)
    print_fact("tuning", "%d choices in %s", device->tuned_count, rt_private_tuning_file(context));
  else
    print_fact("tuning", "the family's table; hip-bench --tune fits it to this card");

  rt_context *cpu = NULL;
  const rt_context_options plain = {.struct_size = sizeof plain, .backend = "cpu"};
  const rt_status created = rt_context_create(&plain, &cpu);
  require(cpu, created);
  printf("\nThe largest relative error against %s\n", rt_context_describe(cpu)->device);
  const int failures = check_kernels(context, cpu);
  rt_context_destroy(cpu);
  if (failures)
    printf("\n%d checks FAILED. Do not trust this GPU's results.\n", failures);
  else
    puts("\nEvery check passed.");
  return !failures || FAIL("the GPU's results differ from the CPU's; please send us the report");
}

bool run_doctor(const rt_context_options *options) {
  print_system();
  if (strcmp(options->backend, "auto") == 0 || strcmp(options->backend, "cpu") == 0) {
    print_backend("amd");
    print_backend("nvidia");
  } else {
    print_backend(options->backend);
  }

  puts("\nChoice");
  rt_context *context = NULL;
  bool healthy = rt_context_create(options, &context) == RT_OK;
  if (!healthy) print_fact("FAILED", "%s", rt_context_error(context));
  healthy = healthy ? examine(context) : FAIL("%s", rt_context_error(context));
  rt_context_destroy(context);
  return flush_standard_output() && healthy;
}
