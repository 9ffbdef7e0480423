target_sources(runtime PRIVATE frame.c load.c model.c rearrange.c run.c tensors.c weights.c)
