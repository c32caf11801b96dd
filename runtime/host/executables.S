/* Embeds OpenMR's compressed executables, so that a built program is one file. src/process/embedded.rs reads them. */
        .macro embed name
        .quad 2f - 1f
1:      .incbin "\name\().zst"
2:
        .endm

        .section .rodata.omr_executables, "a", @progbits
        .globl __omr_executables
__omr_executables:
        embed omr-worker.x86_64
        embed omr-worker.aarch64
        embed omr-store-helper.x86_64
        embed omr-store-helper.aarch64
        embed omr-hub.x86_64

        .section .note.GNU-stack, "", @progbits
