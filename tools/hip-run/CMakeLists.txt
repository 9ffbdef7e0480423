# Apart from the program, so that a test can link them with its own allocator.
add_library(hip-run-objects OBJECT
  convert.c doctor.c kernel_checks.c kernel_trials.c main.c npy.c npy_header.c options.c output_file.c
  profile_table.c trace.c)
target_link_libraries(hip-run-objects PUBLIC model-loading synthetic-layers)

add_executable(hip-run)
target_link_libraries(hip-run PRIVATE hip-run-objects)
