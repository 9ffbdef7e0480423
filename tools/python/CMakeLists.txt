# The onnx_to_hip package and its tools. It is in lib/python, or for a wheel around everything.
if(ONNX_TO_HIP_PYTHON AND NOT SKBUILD)
  set(Python_EXECUTABLE ${ONNX_TO_HIP_PYTHON})
endif()
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
find_path(ONNX_TO_HIP_DLPACK_FOLDER dlpack/dlpack.h)
if(NOT Python_FOUND OR NOT ONNX_TO_HIP_DLPACK_FOLDER)
  if(SKBUILD)
    message(FATAL_ERROR "A wheel needs the headers of Debian's python3-dev and libdlpack-dev")
  endif()
  message(NOTICE "Skipping the Python package: it needs Python 3.11 or later, with its and DLPack's headers")
  return()
endif()

set(package lib/python/onnx_to_hip)
add_library(python-dlpack MODULE dlpack.c)
target_link_libraries(python-dlpack PRIVATE runtime-headers Python::Module)
target_include_directories(python-dlpack SYSTEM PRIVATE ${ONNX_TO_HIP_DLPACK_FOLDER})
target_compile_definitions(python-dlpack PRIVATE Py_LIMITED_API=0x030B0000)
set_target_properties(python-dlpack PROPERTIES PREFIX "" OUTPUT_NAME _dlpack SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${package}
  LINK_OPTIONS "") # The interpreter defines its symbols.

add_library(rounding MODULE rounding.c)
target_link_libraries(rounding PRIVATE runtime-headers)
# These make a minimum one instruction. No vector crosses a call, so their ABI does not matter.
target_compile_options(rounding PRIVATE
  -fopenmp-simd -ffinite-math-only -fno-signed-zeros -fno-trapping-math -Wno-psabi)
set_target_properties(rounding PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${package})

set(destination ${package})
if(SKBUILD)
  set(destination .)
endif()
install(TARGETS python-dlpack rounding DESTINATION ${destination})
install(DIRECTORY onnx_to_hip/ DESTINATION ${destination} PATTERN __pycache__ EXCLUDE)
if(SKBUILD)
  return()
endif()

# Links, so that an edit needs no build.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/onnx_to_hip onnx_to_hip/*)
list(REMOVE_ITEM entries __pycache__)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/onnx_to_hip/${entry}
    ${PROJECT_BINARY_DIR}/${package}/${entry} SYMBOLIC)
endforeach()

set(requirements
  "aiohttp huggingface_hub jinja2 llguidance ml_dtypes numpy onnx prometheus_client tokenizers tqdm")
function(add_python_tool tool module)
  set(interpreter "/usr/bin/env python3")
  configure_file(launcher.in ${tool} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/${tool} DESTINATION bin)
  set(interpreter "/usr/bin/env -S \"${Python_EXECUTABLE}\"") # Its path may hold spaces.
  configure_file(launcher.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${tool} @ONLY)
endfunction()
add_python_tool(hip-eval _evaluate)
add_python_tool(hip-generate _generate)
add_python_tool(hip-serve _serve)
add_python_tool(qmoe-quantize _quantize)
