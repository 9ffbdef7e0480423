# The kernels use clang's vector types, so clang builds them whichever compiler builds the rest.
find_program(ONNX_TO_HIP_CLANG clang++-22)
if(NOT ONNX_TO_HIP_CLANG OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  message(NOTICE "Skipping the simulated back ends: they need clang++-22 and x86-64")
  return()
endif()

add_library(simulator OBJECT driver.c fiber.c graphs.c machine.c memory.c streams.c)
target_link_libraries(simulator PRIVATE runtime-headers)

find_package(Threads REQUIRED)
add_library(simulated-rccl MODULE rccl.c)
target_link_libraries(simulated-rccl PRIVATE layer-base layer-ranks runtime-headers Threads::Threads ${CMAKE_DL_LIBS})

set(flags -std=c++17 -O1 -fno-unroll-loops -Wno-pass-failed -fPIC -fno-exceptions -fno-strict-aliasing
  -mf16c -mavx2 -mfma -ffp-contract=off -Wall -Wextra -I${PROJECT_SOURCE_DIR}/runtime -I${PROJECT_SOURCE_DIR}/include
  -DRT_WITH_FP4=$<BOOL:${ONNX_TO_HIP_FP4}> -DRT_WITH_FP8=$<BOOL:${ONNX_TO_HIP_FP8}>)
if(ONNX_TO_HIP_WERROR)
  list(APPEND flags -Werror)
endif()
if(ONNX_TO_HIP_SANITIZE)
  list(APPEND flags -fsanitize=${ONNX_TO_HIP_SANITIZE} -fno-sanitize-recover=all -g1
    -fsanitize-address-use-after-return=never)
endif()

# Sets a family's macros, and the one format with which it is linted.
function(describe_family family chip generation lds_kib format)
  set(${family}_macros -D__GFX${generation}__ -D__${chip}__ "-D__amdgcn_processor__=\"${chip}\""
    -DSIM_FAMILY=RT_FAMILY_${family} -DSIM_LDS_KIB=${lds_kib} PARENT_SCOPE)
  set(${family}_linted_format ${format} PARENT_SCOPE)
endfunction()
describe_family(rdna2 gfx1030 10 64 int4_bf16)
describe_family(rdna3 gfx1100 11 64 int8)
describe_family(rdna4 gfx1201 12 64 nvfp4_bf16)
describe_family(cdna gfx90a 9 64 fp8)
describe_family(cdna4 gfx950 9 160 mxfp4)

# The first and the last differ from their neighbors in arithmetic, and not in what they address.
set(families rdna2 rdna3 rdna4 cdna cdna4)
if(ONNX_TO_HIP_SANITIZE)
  set(families rdna3 rdna4 cdna)
endif()
foreach(family IN LISTS families)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/kernels-${family}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${ONNX_TO_HIP_CLANG} ${flags} ${${family}_macros}
            -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cpp -o ${object}
    DEPFILE ${object}.d
    VERBATIM)
  add_gpu_backend(sim-${family} ${object})
  target_link_libraries(runtime-sim-${family} PRIVATE simulator)
  set_target_properties(runtime-sim-${family} PROPERTIES LINKER_LANGUAGE C)
  add_test(NAME kernels-sim-${family} COMMAND kernels_test sim-${family} table)
  set_tests_properties(kernels-sim-${family} PROPERTIES COST 20)
  add_test(NAME isolation-sim-${family} COMMAND isolation_test sim-${family})
  add_test(NAME ops-sim-${family} COMMAND ops_test sim-${family})

  # Never built: it only gives clang-tidy the command above, and with it the kernels' headers.
  # Each family has one format there, since all of them would take it minutes, and the other
  # operators' paths are followed in one family alone.
  add_library(lint-sim-${family} OBJECT EXCLUDE_FROM_ALL kernels.cpp)
  target_compile_options(lint-sim-${family} PRIVATE ${flags} ${${family}_macros})
  target_compile_definitions(lint-sim-${family} PRIVATE SIM_ONE_FORMAT=${${family}_linted_format}
    $<$<NOT:$<STREQUAL:${family},cdna>>:SIM_WITHOUT_OPS>)
endforeach()

# Thousands of tokens are slow here, and chunks are the same in every family.
if(NOT ONNX_TO_HIP_SANITIZE)
  add_test(NAME chunks-sim-rdna4 COMMAND chunks_test sim-rdna4)
endif()
