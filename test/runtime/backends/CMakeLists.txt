if(NOT TARGET runtime-amd)
  return()
endif()
link_libraries(runtime-headers)

# The arguments after the name are macros of stand_in_hip.c.
function(add_stand_in name)
  add_library(stand-in-${name} MODULE stand_in_hip.c)
  target_compile_definitions(stand-in-${name} PRIVATE ${ARGN})
  target_link_libraries(stand-in-${name} PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(stand-in-${name} PRIVATE LINKER:-soname,${name})
  set_target_properties(stand-in-${name} PROPERTIES OUTPUT_NAME ${name} PREFIX "" SUFFIX ""
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

foreach(version 5 6 7)
  add_stand_in(libamdhip64.so.${version} STAND_IN_VERSION=${version})
endforeach()
add_stand_in(without-graphs.so WITHOUT_GRAPHS)
add_stand_in(without-launch.so WITHOUT_LAUNCH)

add_subdirectory(mock_rocr)

# Later headers give hipDeviceProp_t's name to another layout.
find_file(hip_version hip/hip_version.h NO_CACHE)
if(hip_version)
  file(STRINGS ${hip_version} is_hip_5 REGEX "define HIP_VERSION_MAJOR 5$")
endif()
if(is_hip_5)
  add_library(hip-header-test OBJECT hip_header_test.cpp)
  cmake_path(GET hip_version PARENT_PATH hip_headers)
  cmake_path(GET hip_headers PARENT_PATH hip_headers)
  target_include_directories(hip-header-test SYSTEM PRIVATE ${hip_headers})
else()
  message(NOTICE "Skipping the test against HIP 5's header: it needs Debian 12's libamdhip64-dev")
endif()
