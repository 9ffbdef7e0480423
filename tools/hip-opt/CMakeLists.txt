add_executable(hip-opt main.cpp)
target_link_libraries(hip-opt PRIVATE compiler-driver)
