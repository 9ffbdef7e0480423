add_library(model-loading STATIC model_file.c progress_bar.c report.c)
target_include_directories(model-loading INTERFACE ..)
target_link_libraries(model-loading PUBLIC runtime ${CMAKE_DL_LIBS})

# Apart from the program, so that a test can link them with its own allocator.
add_library(hip-run-objects OBJECT
  convert.c main.c npy.c npy_header.c options.c output_file.c profile_table.c read_file.c trace.c)
target_link_libraries(hip-run-objects PUBLIC model-loading runtime-headers m)

add_executable(hip-run)
target_link_libraries(hip-run PRIVATE hip-run-objects)
