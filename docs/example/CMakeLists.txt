# A program with a model linked into it:
#
#   cmake -S . -B build -DMODEL=model.onnx -DCMAKE_PREFIX_PATH=<where onnx-to-hip is installed>
#   cmake --build build && build/example
cmake_minimum_required(VERSION 3.21)
project(example C)

find_package(onnx-to-hip 0.1 REQUIRED)
set(MODEL model.onnx CACHE FILEPATH "An ONNX model whose inputs and outputs are float16")

# The object names its data files relative to itself, so it goes into the program's folder.
add_custom_command(OUTPUT model.o
  COMMAND onnx-to-hip::onnx-to-hip ${MODEL} --emit=obj -o model.o
  DEPENDS ${MODEL}
  VERBATIM)

add_executable(example main.c model.o)
target_link_libraries(example PRIVATE onnx-to-hip::runtime)
