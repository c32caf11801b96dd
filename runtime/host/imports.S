/* The table through which the runtime calls the C library. src/process/imports.rs explains it. */
        .macro import name
        .text
        .globl __omr_import_\name
        .type __omr_import_\name, @function
__omr_import_\name:
        jmp *.Lrow_\name(%rip)
        .section .rodata
.Lname_\name:
        .asciz "__interceptor_\name"
        .data
.Lrow_\name:
        .quad \name, .Lname_\name
        .endm

        .data
        .balign 8
        .globl __omr_imports, __omr_import_count
__omr_imports:
        .include "imported.s"
__omr_import_count:
        .quad (__omr_import_count - __omr_imports) / 16
        .section .note.GNU-stack, "", @progbits
