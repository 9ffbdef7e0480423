add_library(runtime-gpu OBJECT ../failure.c device.c launch.c plan.c stopwatch.c)
target_link_libraries(runtime-gpu PUBLIC runtime-headers Threads::Threads ${CMAKE_DL_LIBS} m)

# Makes libruntime-NAME.so from the shared host code and a driver's sources.
function(add_gpu_backend name)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/backend.map)
  add_library(runtime-${name} MODULE ${ARGN})
  target_link_libraries(runtime-${name} PRIVATE runtime-gpu)
  target_link_options(runtime-${name} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(runtime-${name} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

# Compiles the kernels with the command that follows the output's name.
function(compile_kernels output)
  set(runtime ${PROJECT_SOURCE_DIR}/runtime)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${runtime}/kernels/*.h ${runtime}/arch/*.h)
  add_custom_command(OUTPUT ${output}
    COMMAND ${ARGN} -std=c++17 -O3 -I${runtime} -I${PROJECT_SOURCE_DIR}/include
            ${runtime}/kernels/kernels.hip -o ${output}
    DEPENDS ${runtime}/kernels/kernels.hip ${runtime}/jobs.h ${headers}
            ${PROJECT_SOURCE_DIR}/include/onnx-to-hip/limits.h
    VERBATIM)
endfunction()

function(embed_kernels name code)
  set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/code.c)
  target_sources(runtime-${name} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES
    COMPILE_DEFINITIONS RT_GPU_CODE_FILE="${code}" OBJECT_DEPENDS ${code})
endfunction()
