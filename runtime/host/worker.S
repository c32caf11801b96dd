/* Embeds the workers, so that a built program is one file. */
        .section .rodata.omr_worker, "a", @progbits
        .globl __omr_worker_x86_64, __omr_worker_aarch64, __omr_workers_end
__omr_worker_x86_64:
        .incbin "x86_64"
__omr_worker_aarch64:
        .incbin "aarch64"
__omr_workers_end:
        .section .note.GNU-stack, "", @progbits
