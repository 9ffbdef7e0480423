/* The product's kernels, unchanged, compiled for the host as one AMD family. */
#include "builtins.h"

#include "kernels/kernels.hip" // NOLINT(bugprone-suspicious-include)

#include "kernels.h"

arch::Words (*ldsArray()) [] { return static_cast<arch::Words(*)[]>(sim_lds()); }

namespace {

  template <class Argument>
  void call(void (*kernel)(Argument), const void *argument) {
    kernel(*static_cast<const Argument *>(argument));
  }

} // namespace

#define SIM_KERNEL(name) [](const void *argument) { call(name, argument); },
#define SIM_ROW(name, ...)                                                                         \
  SIM_KERNEL(rt_##name) SIM_KERNEL(rt_##name##_packed_zp) SIM_KERNEL(rt_##name##_float_zp)

const sim_family sim_this_family = {SIM_FAMILY,
                                    arch::kLanes,
                                    {SIM_KERNEL(rt_route) SIM_KERNEL(rt_group)
                                         SIM_KERNEL(rt_combine) RT_PORTABLE_KERNELS(SIM_ROW)}};
