add_library(runtime-gpu OBJECT ../failure.c
  attention.c device.c graph.c kernels.c laps.c launch.c ops.c plan.c stopwatch.c)
target_link_libraries(runtime-gpu PUBLIC runtime-headers Threads::Threads ${CMAKE_DL_LIBS} m)

# Makes libruntime-NAME.so from the shared host code and a driver's sources.
function(add_gpu_backend name)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/backend.map)
  add_library(runtime-${name} MODULE ${ARGN})
  target_link_libraries(runtime-${name} PRIVATE runtime-gpu)
  target_link_options(runtime-${name} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(runtime-${name} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

# Sets result to the names of the modules that this build has.
function(list_kernel_modules result)
  set(table ${PROJECT_SOURCE_DIR}/runtime/kernels/formats.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
  file(READ ${table} text)
  string(REGEX MATCHALL "\n  X\\([a-z0-9_]+" formats "${text}")
  list(TRANSFORM formats REPLACE ".*\\(" "")
  if(NOT ONNX_TO_HIP_FP4)
    list(FILTER formats EXCLUDE REGEX fp4)
  endif()
  if(NOT ONNX_TO_HIP_FP8)
    list(FILTER formats EXCLUDE REGEX fp8)
  endif()
  set(${result} shared ops ${formats} PARENT_SCOPE)
endfunction()

# Compiles each module with the command that follows the back end's name, and embeds them all.
function(add_kernels name)
  set(runtime ${PROJECT_SOURCE_DIR}/runtime)
  set(api ${PROJECT_SOURCE_DIR}/include/onnx-to-hip)
  file(GLOB headers CONFIGURE_DEPENDS
    ${runtime}/kernels/*.h ${runtime}/arch/*.h ${runtime}/arch/${name}/*.h)
  file(GLOB op_headers CONFIGURE_DEPENDS ${runtime}/kernels/ops/*.h)
  list_kernel_modules(modules)
  foreach(module IN LISTS modules)
    set(source ${runtime}/kernels/fast.hip)
    set(own_headers "")
    if(module STREQUAL shared)
      set(source ${runtime}/kernels/shared.hip)
    elseif(module STREQUAL ops)
      set(source ${runtime}/kernels/ops/ops.hip)
      set(own_headers ${op_headers} ${runtime}/op_jobs.h ${api}/program_ops.h)
    endif()
    set(output ${CMAKE_CURRENT_BINARY_DIR}/${module}.code)
    add_custom_command(OUTPUT ${output}
      COMMAND ${ARGN} -std=c++17 -O3 -I${runtime} -I${PROJECT_SOURCE_DIR}/include
              -DRT_FORMAT=${module} ${source} -o ${output}
      DEPENDS ${source} ${runtime}/jobs.h ${headers} ${own_headers} ${api}/limits.h
      COMMENT "Building the ${name} kernels: ${module}"
      VERBATIM)
    list(APPEND outputs ${output})
  endforeach()

  set(embedder ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/code.c)
  target_sources(runtime-${name} PRIVATE ${embedder})
  set_source_files_properties(${embedder} PROPERTIES
    COMPILE_DEFINITIONS RT_GPU_CODE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
    OBJECT_DEPENDS "${outputs}")
endfunction()
