/* Embeds OpenMR's executables, so that a built program is one file. src/process/embedded.rs reads them. */
        .section .rodata.omr_executables, "a", @progbits
        .balign 8
        .globl __omr_executables
__omr_executables:
        .include "lengths.s"
        .quad 2f - 1f
1:      .incbin "executables.zst"
2:
        .section .note.GNU-stack, "", @progbits
