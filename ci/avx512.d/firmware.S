/* The emulated machine's whole firmware: 64 KiB that enter Linux by the PVH boot protocol.
 * The emulator has put the kernel and the initramfs in memory already, so there is no BIOS,
 * disk or decompression to pay for. ci/avx512 defines the capitalised parameters. */

#define ADDRESS(label) (0xf0000 + (label - rom))

        .code16
rom:    cli
        lgdtl   %cs:gdt_pointer - rom
        mov     $1, %eax                        /* protected mode, caches on */
        mov     %eax, %cr0
        ljmpl   $8, $ADDRESS(protected)

        .code32
protected:
        mov     $16, %eax
        mov     %eax, %ds
        mov     %eax, %es
        mov     %eax, %ss
        mov     $ADDRESS(start_info), %ebx
        mov     $KERNEL_ENTRY, %eax
        jmp     *%eax

        .balign 8
gdt:    .quad   0, 0x00cf9b000000ffff, 0x00cf93000000ffff       /* flat code, flat data */
gdt_pointer:
        .word   gdt_pointer - gdt - 1
        .long   ADDRESS(gdt)

        .balign 8
start_info:
        .long   0x336ec578, 1, 0, 1             /* magic, version, flags, module count */
        .quad   ADDRESS(initramfs), ADDRESS(command_line), 0, ADDRESS(memory_map)
        .long   2, 0                            /* entries in the memory map */
initramfs:
        .quad   INITRAMFS_ADDRESS, INITRAMFS_BYTES, 0, 0
memory_map:                                     /* start, size, 1 for RAM */
        .quad   0, 0x9f000, 1
        .quad   0x100000, MEMORY_BYTES - 0x100000, 1
command_line:
        .asciz  COMMAND_LINE

        .code16
        .org    0xfff0                          /* where the processor starts */
        jmp     rom
        .org    0x10000
