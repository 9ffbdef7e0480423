add_library(model-loading STATIC model_file.c progress_bar.c report.c)
target_include_directories(model-loading INTERFACE ..)
target_link_libraries(model-loading PUBLIC runtime ${CMAKE_DL_LIBS})

add_executable(hip-run convert.c files.c main.c npy.c npy_header.c options.c)
target_link_libraries(hip-run PRIVATE model-loading runtime-headers m)
