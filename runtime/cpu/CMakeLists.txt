target_sources(runtime PRIVATE attention.c axis.c backend.c combine.c dense.c gather.c group.c map.c
  matmul.c norm.c pool.c portable.c route.c spread.c)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  # Only these files may hold AVX2 code: the rest has to run on any x86-64.
  set(avx2_sources avx2.c avx2_few.c avx2_many.c avx2_panel.c)
  target_sources(runtime PRIVATE ${avx2_sources})
  set_source_files_properties(${avx2_sources} TARGET_DIRECTORY runtime
    PROPERTIES COMPILE_OPTIONS "-mavx2;-mfma;-mf16c")
  target_sources(runtime PRIVATE avx512.c)
  set_source_files_properties(avx512.c TARGET_DIRECTORY runtime
    PROPERTIES COMPILE_OPTIONS "-mavx512f;-mfma;-mf16c")
endif()
