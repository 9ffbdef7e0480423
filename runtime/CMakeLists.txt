find_package(Threads REQUIRED)
# Only its header is used, so libruntime needs no library for it.
find_path(ONNX_TO_HIP_XXHASH_FOLDER xxhash.h REQUIRED)

add_library(runtime-headers INTERFACE)
target_include_directories(runtime-headers INTERFACE ${PROJECT_SOURCE_DIR}/include .)
target_include_directories(runtime-headers SYSTEM INTERFACE ${ONNX_TO_HIP_XXHASH_FOLDER})
target_compile_definitions(runtime-headers INTERFACE
  RT_WITH_FP4=$<BOOL:${ONNX_TO_HIP_FP4}> RT_WITH_FP8=$<BOOL:${ONNX_TO_HIP_FP8}>)

add_library(runtime SHARED
  activation.c
  backend_choice.c
  buffer.c
  checks.c
  chunk.c
  context.c
  environment.c
  failure.c
  faults.c
  format.c
  matmul_nbits.c
  matrix.c
  own_folder.c
  profile.c
  qmoe.c
  sized_struct.c
  timing.c
  traffic.c)
target_include_directories(runtime PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(runtime PRIVATE runtime-headers Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libruntime.map)
set_target_properties(runtime PROPERTIES SOVERSION 1 LINK_DEPENDS
  ${CMAKE_CURRENT_SOURCE_DIR}/libruntime.map)

add_subdirectory(cpu)
add_subdirectory(model)
add_subdirectory(ops)
add_subdirectory(gpu)
add_subdirectory(arch/amd)
add_subdirectory(arch/nvidia)
