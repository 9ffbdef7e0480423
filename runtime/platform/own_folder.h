#ifndef RUNTIME_PLATFORM_OWN_FOLDER_H
#define RUNTIME_PLATFORM_OWN_FOLDER_H

#include <limits.h>
#include <stdbool.h>

/* The real folder of the program or shared library that holds this address. */
bool rt_own_folder(const void *address, char folder[PATH_MAX]);

#endif
