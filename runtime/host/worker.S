/* Embeds omr-worker, so that a built program is one file. */
        .section .rodata.omr_worker, "a", @progbits
        .globl __omr_worker_start, __omr_worker_end
__omr_worker_start:
        .incbin "omr-worker"
__omr_worker_end:
        .section .note.GNU-stack, "", @progbits
