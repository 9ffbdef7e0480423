add_subdirectory(hip-run)
