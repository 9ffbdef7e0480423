add_subdirectory(hip-run)
add_subdirectory(hip-bench)
