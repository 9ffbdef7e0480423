target_sources(runtime PRIVATE decoder.c decoder_roles.c decoder_step.c frame.c load.c model.c
  program_file.c rearrange.c run.c tensors.c weights.c)
