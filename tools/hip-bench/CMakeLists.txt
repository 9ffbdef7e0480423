add_library(synthetic-layers STATIC reference.c synthetic.c)
target_include_directories(synthetic-layers PUBLIC .)
target_link_libraries(synthetic-layers PUBLIC runtime runtime-headers m)

add_executable(hip-bench main.c workload.c)
target_link_libraries(hip-bench PRIVATE synthetic-layers)
