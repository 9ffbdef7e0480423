target_sources(runtime PRIVATE frame.c model.c run.c tensors.c weights.c)
