target_sources(runtime PRIVATE attention.c axis.c dense.c fill.c gather.c map.c norm.c operands.c)
