target_sources(runtime PRIVATE backend.c combine.c group.c matmul.c pool.c portable.c route.c)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  # Only this file may hold AVX2 code: the rest has to run on any x86-64.
  target_sources(runtime PRIVATE avx2.c)
  set_source_files_properties(avx2.c TARGET_DIRECTORY runtime
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
endif()
