add_fuzzer(import import_fuzzer.cpp mutator.cpp)
target_link_libraries(fuzz-import PRIVATE compiler-import onnx_proto)
