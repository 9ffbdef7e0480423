add_library(runtime-gpu INTERFACE)
target_sources(runtime-gpu INTERFACE
  $<TARGET_OBJECTS:layer-base> $<TARGET_OBJECTS:layer-platform> $<TARGET_OBJECTS:layer-backends-gpu>)
target_link_libraries(runtime-gpu INTERFACE runtime-headers Threads::Threads ${CMAKE_DL_LIBS} m)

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
  set(table ${PROJECT_SOURCE_DIR}/runtime/tables/formats.def)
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

# Compiles each module for each target, with the command that follows and <TARGET> filled in, and
# embeds them all.
function(add_kernels name targets)
  set(runtime ${PROJECT_SOURCE_DIR}/runtime)
  file(GLOB headers CONFIGURE_DEPENDS ${runtime}/kernels/arch/* ${runtime}/kernels/common/elements.h
    ${runtime}/tables/targets.def ${runtime}/tables/jobs.h ${runtime}/tables/matmul_launch.h)
  file(GLOB headers_of_matmul CONFIGURE_DEPENDS ${runtime}/kernels/matmul/* ${runtime}/kernels/moe/*
    ${runtime}/kernels/common/narrowing.h ${runtime}/kernels/common/staging.h
    ${runtime}/tables/tiles.h ${runtime}/tables/formats.def)
  file(GLOB headers_of_ops CONFIGURE_DEPENDS ${runtime}/kernels/common/* ${runtime}/kernels/attention/*
    ${runtime}/kernels/pointwise/* ${runtime}/kernels/recurrent/* ${runtime}/kernels/sampling/*
    ${runtime}/base/*.h ${runtime}/tables/*
    ${PROJECT_SOURCE_DIR}/include/*/*.h)
  list_kernel_modules(modules)
  foreach(module IN LISTS modules)
    set(source ${runtime}/kernels/fast.hip)
    if(module MATCHES "^(shared|ops)$")
      set(source ${runtime}/kernels/${module}.hip)
    endif()
    set(kind matmul)
    if(module STREQUAL ops)
      set(kind ops)
    endif()
    foreach(target IN LISTS targets)
      set(output ${CMAKE_CURRENT_BINARY_DIR}/${target}-${module}.code)
      string(REPLACE <TARGET> ${target} command "${ARGN}")
      add_custom_command(OUTPUT ${output}
        COMMAND ${command} -std=c++17 -O3 -I${runtime} -I${PROJECT_SOURCE_DIR}/include
                -DRT_FORMAT=${module} ${source} -o ${output}
        DEPENDS ${source} ${headers_of_${kind}} ${headers}
        COMMENT "Building the ${name} kernels: ${module} for ${target}"
        VERBATIM)
      list(APPEND outputs ${output})
    endforeach()
  endforeach()

  foreach(target IN LISTS targets)
    list(TRANSFORM modules REPLACE ".+" "MODULE(${target}, \\0)\n" OUTPUT_VARIABLE lines)
    string(APPEND listing ${lines})
  endforeach()
  file(CONFIGURE OUTPUT modules.def CONTENT "${listing}")

  set(embedder ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/code.c)
  add_dependencies(runtime-${name} layer-kernels layer-backends-${name})
  target_sources(runtime-${name} PRIVATE ${embedder})
  set_source_files_properties(${embedder} PROPERTIES
    COMPILE_DEFINITIONS RT_GPU_CODE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
    INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}
    OBJECT_DEPENDS "${outputs}")
endfunction()
