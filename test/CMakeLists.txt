add_subdirectory(amd)
add_subdirectory(model)
add_subdirectory(runtime)
add_subdirectory(sim)
add_subdirectory(python) # Last, since it asks which simulated back ends exist.
