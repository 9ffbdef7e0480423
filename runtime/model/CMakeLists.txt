target_sources(runtime PRIVATE data_file.c decoder.c decoder_roles.c decoder_step.c frame.c
  load.c model.c program_file.c run.c tensors.c weights.c)

# The compiler undoes prepacking too, to see whether that makes sense of the codes.
add_library(rearrange OBJECT rearrange.c)
target_link_libraries(rearrange PRIVATE runtime-headers)
target_link_libraries(runtime PRIVATE rearrange)
