find_package(Threads REQUIRED)

add_library(synthetic-layers STATIC allocation.c numbers.c random.c reference.c synthetic.c)
target_include_directories(synthetic-layers PUBLIC .)
target_link_libraries(synthetic-layers PUBLIC runtime runtime-headers layer-tables m)

add_executable(hip-bench generation.c host_bandwidth.c main.c options.c speculation.c tune.c workload.c)
target_link_libraries(hip-bench PRIVATE layer-base layer-platform model-loading npy-files synthetic-layers Threads::Threads)
