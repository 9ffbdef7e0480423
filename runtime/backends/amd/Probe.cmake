# Finds out what an AMD compiler can do: they range from Debian's hipcc 5.2 to ROCm 7 and clang 22.

# The rest of the arguments are a compiler and its flags. An unknown feature is only a notice.
function(amd_compiler_accepts result)
  execute_process(
    COMMAND ${ARGN} -c ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/probe.hip
            -o ${CMAKE_CURRENT_BINARY_DIR}/probe.hipfb
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE complaints)
  if(status EQUAL 0 AND NOT complaints MATCHES "not a recognized feature")
    set(${result} TRUE PARENT_SCOPE)
  else()
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Sets known to those of the wanted targets that the compiler builds, and command to how it does,
# less the target.
function(probe_amd_compiler compiler wanted known command)
  # HIP up to 6.3 cannot load code object version 6.
  set(line ${compiler} -x hip --cuda-device-only -nogpulib -nogpuinc -mcode-object-version=5
    --no-gpu-bundle-output -Wno-unused-command-line-argument)

  # Debian's hipcc would take any lld from PATH, and lld 14 cannot link version 5.
  execute_process(COMMAND ${compiler} --offload-arch=gfx90a -print-resource-dir
    OUTPUT_VARIABLE resources OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  cmake_path(SET own_tools NORMALIZE "${resources}/../../../bin")
  if(resources AND EXISTS "${own_tools}/lld")
    list(APPEND line -B${own_tools})
  endif()

  set(targets "")
  foreach(target IN LISTS wanted)
    amd_compiler_accepts(accepted ${line} --offload-arch=${target})
    if(accepted)
      list(APPEND targets ${target})
    endif()
  endforeach()

  # With 16-bit registers, clang 22 can drop a float16 load on gfx11.
  set(whole_registers -Xclang -target-feature -Xclang -real-true16)
  amd_compiler_accepts(accepted ${line} --offload-arch=gfx1100 ${whole_registers})
  if(accepted)
    list(APPEND line ${whole_registers})
  endif()

  set(${known} "${targets}" PARENT_SCOPE)
  set(${command} "${line}" PARENT_SCOPE)
endfunction()
