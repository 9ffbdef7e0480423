add_executable(hip-run
  convert.c
  files.c
  main.c
  npy.c
  npy_header.c
  options.c
  report.c)
target_link_libraries(hip-run PRIVATE runtime runtime-headers ${CMAKE_DL_LIBS} m)
