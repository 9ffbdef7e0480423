/* How the native tools write a file that they then rename into place. */
#ifndef TOOLS_COMMON_WHOLE_FILE_H
#define TOOLS_COMMON_WHOLE_FILE_H

#ifdef __cplusplus
extern "C" {
#endif

/* Where the file system allows, the file gets its name only once it is whole, so that not even
 * SIGKILL leaves a part behind. Both functions return an errno value, and fill leaves it open. */
int create_whole_file(const char *path, int (*fill)(int descriptor, void *argument),
                      void *argument);

#ifdef __cplusplus
}
#endif
#endif
