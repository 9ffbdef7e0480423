add_subdirectory(model)
add_subdirectory(python)
add_subdirectory(runtime)
add_subdirectory(sim)
