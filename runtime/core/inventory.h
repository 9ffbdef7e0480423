/* The machine's GPUs, for our own tools. libruntime exports this with no promise. */
#ifndef RUNTIME_CORE_INVENTORY_H
#define RUNTIME_CORE_INVENTORY_H

#include "backends/interface/backend.h"

/* The inventory starts zeroed, and may name the software even after a failure. */
rt_status rt_private_list_gpus(const char *backend, rt_error *error, rt_inventory *inventory);

#endif
