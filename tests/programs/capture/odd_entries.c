/* Passes for a mimalloc that is linked in, with entry points that start in every awkward way.
 * Built with -DLOOP, one of them jumps back into its first bytes, where no patch may go. With
 * -DINLINED the program calls their slow path itself, as after link-time optimisation. The
 * program's own operator new, which puts a header before each block, is not the allocator's. */
#define _GNU_SOURCE
#include "scenarios/scenario.h"
#include <pthread.h>

void *mi_malloc(size_t), *mi_zalloc(size_t), *mi_malloc_small(size_t), *mi_zalloc_small(size_t);
void mi_free(void *), mi_free_size(void *, size_t);

static _Thread_local char *next_mi_block;
unsigned calls;

NOINLINE void *mi_malloc_generic(size_t size)
{
    pthread_key_t key;
    if (next_mi_block == NULL) {
        next_mi_block = mmap(NULL, MIB, PROT_READ | PROT_WRITE, ANONYMOUS, -1, 0);
        require(madvise(next_mi_block, MIB, MADV_NORMAL) == 0 &&
                    pthread_key_create(&key, NULL) == 0,
                "mimalloc: no heap");
    }
    next_mi_block += 4096;
    *(size_t *)(next_mi_block - sizeof size) = size;
    return next_mi_block;
}

size_t mi_usable_size(void *block)
{
    return ((size_t *)block)[-1];
}

#define ENTRY(name, code) \
    __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": " code \
            "; .size " #name ", . - " #name)

#ifdef __aarch64__
__asm__(".text; .p2align 2");
ENTRY(mi_malloc, "bti c; adrp x1, calls; ldr w2, [x1, :lo12:calls]; add w2, w2, #1;"
                 "str w2, [x1, :lo12:calls]; b mi_malloc_generic");
ENTRY(mi_zalloc, "bti c; cbz x0, 1f; b mi_malloc_generic; 1: ret");
ENTRY(mi_malloc_small, "paciasp; stp x29, x30, [sp, #-16]!; bl mi_malloc_generic;"
                       "ldp x29, x30, [sp], #16; autiasp; ret");
#ifdef LOOP
ENTRY(mi_zalloc_small, "paciasp; 1: tbnz x0, #63, 1b; autiasp; b mi_malloc_generic");
#else
ENTRY(mi_zalloc_small, "b mi_malloc_generic");
#endif
ENTRY(mi_free_size, "b mi_free");
ENTRY(mi_free, "ret");
#else
ENTRY(mi_malloc, "endbr64; addl $1, calls(%rip); jmp mi_malloc_generic");
ENTRY(mi_zalloc,
      "test %edi, %edi; jz 1f; xor %eax, %eax; jmp mi_malloc_generic; 1: xor %eax, %eax; ret");
ENTRY(mi_malloc_small, "push %rbx; call mi_malloc_generic; pop %rbx; ret");
#ifdef LOOP
ENTRY(mi_zalloc_small, "mov $3, %cl; 1: dec %cl; nop; jnz 1b; jmp mi_malloc_generic");
#else
ENTRY(mi_zalloc_small, "{disp32} jmp mi_malloc_generic");
#endif
ENTRY(mi_free_size, ".byte 0xeb, 0");
ENTRY(mi_free, "ret");
__asm__(".skip 15, 0x90");
#endif

void *new_with_header(size_t size) __asm__("_Znwm");

NOINLINE void *new_with_header(size_t size)
{
    size_t *header = mi_malloc(size + 16);
    header[1] = 12345;
    return header + 2;
}

static NOINLINE void leak_by_each(void)
{
#ifdef INLINED
    mi_free(mi_malloc_generic(1));
#endif
    require(mi_malloc(1) && mi_zalloc(10) && mi_malloc_small(100) && mi_zalloc_small(1000) &&
                new_with_header(2000) && mi_zalloc(0) == NULL && calls == 2,
            "an entry");
    mi_free(mi_malloc(7));
    mi_free_size(mi_malloc(9), 9);
}

int main(void)
{
    leak_by_each();
    return 0;
}
