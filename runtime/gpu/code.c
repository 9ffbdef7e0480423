/* Embeds the kernels' code objects. HIP maps them in place, so they start on a page. */
__asm__(".pushsection .rodata\n"
        ".balign 4096\n"
        ".globl rt_gpu_code\n"
        ".hidden rt_gpu_code\n"
        "rt_gpu_code:\n"
        ".incbin \"" RT_GPU_CODE_FILE "\"\n"
        ".popsection");
