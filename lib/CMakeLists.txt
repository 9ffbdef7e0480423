function(add_compiler_library name)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  add_library(compiler-${name} STATIC ${sources})
  target_include_directories(compiler-${name} PRIVATE .)
  set_target_properties(compiler-${name} PROPERTIES
    UNITY_BUILD ${ONNX_TO_HIP_JOINED_SOURCES} UNITY_BUILD_MODE GROUP)
  # clang's analyzer looks into the files that a source of this name includes.
  foreach(folder IN LISTS ARGN)
    file(GLOB_RECURSE group ${folder}/*.cpp)
    set_source_files_properties(${group} PROPERTIES UNITY_GROUP UnifiedSource_${folder})
  endforeach()
endfunction()

configure_file(.clang-tidy .clang-tidy COPYONLY) # The joined sources lie in the build's folder.

add_compiler_library(ir Conversion Dialect Operators Transforms)
target_link_libraries(compiler-ir PUBLIC compiler-headers runtime-headers PRIVATE layer-tables)

add_compiler_library(import Import)
target_link_libraries(compiler-import PUBLIC compiler-ir PRIVATE onnx_proto)

add_compiler_library(driver Driver)
target_compile_definitions(compiler-driver PRIVATE
  ONNX_TO_HIP_LLVM_TOOLS="${LLVM_TOOLS_BINARY_DIR}"
  ONNX_TO_HIP_RUNTIME_SONAME="$<TARGET_SONAME_FILE_NAME:runtime>")
target_link_libraries(compiler-driver PUBLIC compiler-import PRIVATE tool-support)

file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cpp *.h ../include/*.h)
limit_includes(compiler-ir "${files}" "base;tables")
