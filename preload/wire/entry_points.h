/* The allocators' entry points. The shim defines its hooks from these lists, and the recorder looks
 * for the names in executables. A line of EXTENSIONS gives a shape of shim/hooks/shapes.h, then the
 * name and what that shape needs. */
#ifndef PRELOAD_WIRE_ENTRY_POINTS_H
#define PRELOAD_WIRE_ENTRY_POINTS_H

#define STANDARD_NAMES \
    "malloc", "calloc", "free", "realloc", "posix_memalign", "aligned_alloc", "memalign", \
        "valloc", "pvalloc", "reallocarray"

/* tcmalloc has its own, which go straight to the kernel. */
#define MAPPING_NAMES "mmap", "mmap64", "munmap", "mprotect", "madvise", "mremap"

#if __SIZEOF_SIZE_T__ == 8
#define MANGLED_SIZE "m"
#else
#define MANGLED_SIZE "j"
#endif
#define MANGLED_ALIGN "St11align_val_t"
#define MANGLED_NOTHROW "RKSt9nothrow_t"

/* Each hook's name, and its symbol. */
#define OPERATORS(X) \
    X(new, "_Znw" MANGLED_SIZE) \
    X(new_nothrow, "_Znw" MANGLED_SIZE MANGLED_NOTHROW) \
    X(new_aligned, "_Znw" MANGLED_SIZE MANGLED_ALIGN) \
    X(new_aligned_nothrow, "_Znw" MANGLED_SIZE MANGLED_ALIGN MANGLED_NOTHROW) \
    X(new_array, "_Zna" MANGLED_SIZE) \
    X(new_array_nothrow, "_Zna" MANGLED_SIZE MANGLED_NOTHROW) \
    X(new_array_aligned, "_Zna" MANGLED_SIZE MANGLED_ALIGN) \
    X(new_array_aligned_nothrow, "_Zna" MANGLED_SIZE MANGLED_ALIGN MANGLED_NOTHROW) \
    X(delete, "_ZdlPv") \
    X(delete_nothrow, "_ZdlPv" MANGLED_NOTHROW) \
    X(delete_sized, "_ZdlPv" MANGLED_SIZE) \
    X(delete_aligned, "_ZdlPv" MANGLED_ALIGN) \
    X(delete_aligned_nothrow, "_ZdlPv" MANGLED_ALIGN MANGLED_NOTHROW) \
    X(delete_sized_aligned, "_ZdlPv" MANGLED_SIZE MANGLED_ALIGN) \
    X(delete_array, "_ZdaPv") \
    X(delete_array_nothrow, "_ZdaPv" MANGLED_NOTHROW) \
    X(delete_array_sized, "_ZdaPv" MANGLED_SIZE) \
    X(delete_array_aligned, "_ZdaPv" MANGLED_ALIGN) \
    X(delete_array_aligned_nothrow, "_ZdaPv" MANGLED_ALIGN MANGLED_NOTHROW) \
    X(delete_array_sized_aligned, "_ZdaPv" MANGLED_SIZE MANGLED_ALIGN)

/* Names from C libraries, which an allocator may take over. */
#define ALIASES(X) \
    X(ALLOCATING, __libc_malloc, RING_MALLOC, a, 0) \
    X(ALLOCATING, __libc_calloc, RING_CALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, __libc_memalign, RING_ALIGNED, b, a) \
    X(ALLOCATING, __libc_valloc, RING_ALIGNED, a, cpu_page_bytes()) \
    X(ALLOCATING, __libc_pvalloc, RING_ALIGNED, a, cpu_page_bytes()) \
    X(ALLOCATING, strdup, RING_MALLOC, copy_bytes(a, SIZE_MAX), 0) \
    X(ALLOCATING, strndup, RING_MALLOC, copy_bytes(a, b), 0) \
    X(POSIX_MEMALIGN, __posix_memalign) \
    X(RESIZING, __libc_realloc, a, b, b == 0) \
    X(RESIZING, reallocf, a, b, true) \
    X(REALLOCARR, reallocarr) \
    X(TEXT_GIVING, realpath, b == 0 ? result : NULL) \
    X(RELEASING, __libc_free) \
    X(RELEASING, __libc_cfree) \
    X(RELEASING, cfree) \
    X(RELEASING, vfree) \
    X(RELEASING, free_sized) \
    X(RELEASING, free_aligned_sized)

/* Redis adds those that also give the usable size. */
#define JEMALLOC(X) \
    X(ALLOCATING, mallocx, mallocx_tag(b), a, (size_t)1 << (b & MALLOCX_ALIGNMENT_MASK)) \
    X(RESIZING, rallocx, a, b, false) \
    X(RELEASING, dallocx) \
    X(RELEASING, sdallocx) \
    X(ALLOCATING, malloc_with_usize, RING_MALLOC, a, 0) \
    X(ALLOCATING, calloc_with_usize, RING_CALLOC, array_bytes(a, b), 0) \
    X(RESIZING, realloc_with_usize, a, b, b == 0) \
    X(RELEASING, free_with_usize)

#define TCMALLOC(X) \
    X(ALLOCATING, tc_malloc, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_malloc_skip_new_handler, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_calloc, RING_CALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, tc_memalign, RING_ALIGNED, b, a) \
    X(ALLOCATING, tc_valloc, RING_ALIGNED, a, cpu_page_bytes()) \
    X(ALLOCATING, tc_pvalloc, RING_ALIGNED, a, cpu_page_bytes()) \
    X(ALLOCATING, tc_new, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_new_nothrow, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_new_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, tc_new_aligned_nothrow, RING_ALIGNED, a, b) \
    X(ALLOCATING, tc_newarray, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_newarray_nothrow, RING_MALLOC, a, 0) \
    X(ALLOCATING, tc_newarray_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, tc_newarray_aligned_nothrow, RING_ALIGNED, a, b) \
    X(POSIX_MEMALIGN, tc_posix_memalign) \
    X(RESIZING, tc_realloc, a, b, b == 0) \
    X(RELEASING, tc_free) \
    X(RELEASING, tc_free_sized) \
    X(RELEASING, tc_free_aligned_sized) \
    X(RELEASING, tc_cfree) \
    X(RELEASING, tc_delete) \
    X(RELEASING, tc_delete_sized) \
    X(RELEASING, tc_delete_nothrow) \
    X(RELEASING, tc_delete_aligned) \
    X(RELEASING, tc_delete_sized_aligned) \
    X(RELEASING, tc_delete_aligned_nothrow) \
    X(RELEASING, tc_deletearray) \
    X(RELEASING, tc_deletearray_sized) \
    X(RELEASING, tc_deletearray_nothrow) \
    X(RELEASING, tc_deletearray_aligned) \
    X(RELEASING, tc_deletearray_sized_aligned) \
    X(RELEASING, tc_deletearray_aligned_nothrow)

/* A block from an _at function is aligned at an offset, so not in itself. */
#define MIMALLOC(X) \
    X(ALLOCATING, mi_malloc, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_malloc_small, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_mallocn, RING_MALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, mi_zalloc, RING_CALLOC, a, 0) \
    X(ALLOCATING, mi_zalloc_small, RING_CALLOC, a, 0) \
    X(ALLOCATING, mi_calloc, RING_CALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, mi_malloc_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_zalloc_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_calloc_aligned, RING_ALIGNED, array_bytes(a, b), c) \
    X(ALLOCATING, mi_malloc_aligned_at, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_zalloc_aligned_at, RING_CALLOC, a, 0) \
    X(ALLOCATING, mi_calloc_aligned_at, RING_CALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, mi_strdup, RING_MALLOC, copy_bytes(a, SIZE_MAX), 0) \
    X(ALLOCATING, mi_strndup, RING_MALLOC, copy_bytes(a, b), 0) \
    X(RESIZING, mi_realloc, a, b, false) \
    X(RESIZING, mi_reallocn, a, array_bytes(b, c), false) \
    X(RESIZING, mi_reallocf, a, b, true) \
    X(RESIZING, mi_rezalloc, a, b, false) \
    X(RESIZING, mi_recalloc, a, array_bytes(b, c), false) \
    X(RESIZING, mi_realloc_aligned, a, b, false) \
    X(RESIZING, mi_realloc_aligned_at, a, b, false) \
    X(RESIZING, mi_rezalloc_aligned, a, b, false) \
    X(RESIZING, mi_rezalloc_aligned_at, a, b, false) \
    X(RESIZING, mi_recalloc_aligned, a, array_bytes(b, c), false) \
    X(WIDE_RESIZING, mi_recalloc_aligned_at, a, array_bytes(b, c), false) \
    X(ALLOCATING, mi_umalloc, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_umalloc_small, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_uzalloc_small, RING_CALLOC, a, 0) \
    X(ALLOCATING, mi_ucalloc, RING_CALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, mi_umalloc_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_uzalloc_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_memalign, RING_ALIGNED, b, a) \
    X(ALLOCATING, mi_aligned_alloc, RING_ALIGNED, b, a) \
    X(ALLOCATING, mi_valloc, RING_ALIGNED, a, cpu_page_bytes()) \
    X(ALLOCATING, mi_pvalloc, RING_ALIGNED, a, cpu_page_bytes()) \
    X(ALLOCATING, mi_new, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_new_nothrow, RING_MALLOC, a, 0) \
    X(ALLOCATING, mi_new_n, RING_MALLOC, array_bytes(a, b), 0) \
    X(ALLOCATING, mi_new_aligned, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_new_aligned_nothrow, RING_ALIGNED, a, b) \
    X(ALLOCATING, mi_mbsdup, RING_MALLOC, copy_bytes(a, SIZE_MAX), 0) \
    X(ALLOCATING, mi_wcsdup, RING_MALLOC, wide_copy_bytes(a), 0) \
    X(POSIX_MEMALIGN, mi_posix_memalign) \
    X(RESIZING, mi_urealloc, a, b, false) \
    X(RESIZING, mi_reallocarray, a, array_bytes(b, c), false) \
    X(RESIZING, mi_aligned_recalloc, a, array_bytes(b, c), false) \
    X(RESIZING, mi_new_realloc, a, b, false) \
    X(RESIZING, mi_new_reallocn, a, array_bytes(b, c), false) \
    X(WIDE_RESIZING, mi_aligned_offset_recalloc, a, array_bytes(b, c), false) \
    X(REALLOCARR, mi_reallocarr) \
    X(TEXT_GIVING, mi_realpath, b == 0 ? result : NULL) \
    X(TEXT_GIVING, mi_dupenv_s, (int)(intptr_t)result == 0 ? *(void **)a : NULL) \
    X(RELEASING, mi_free) \
    X(RELEASING, mi_free_small) \
    X(RELEASING, mi_ufree) \
    X(RELEASING, mi_free_size) \
    X(RELEASING, mi_free_aligned) \
    X(RELEASING, mi_free_size_aligned)

#define MIMALLOC_HEAPS(X) \
    X(ALLOCATING, mi_heap_malloc, RING_MALLOC, b, 0) \
    X(ALLOCATING, mi_heap_malloc_small, RING_MALLOC, b, 0) \
    X(ALLOCATING, mi_heap_mallocn, RING_MALLOC, array_bytes(b, c), 0) \
    X(ALLOCATING, mi_heap_zalloc, RING_CALLOC, b, 0) \
    X(ALLOCATING, mi_heap_zalloc_small, RING_CALLOC, b, 0) \
    X(ALLOCATING, mi_heap_calloc, RING_CALLOC, array_bytes(b, c), 0) \
    X(ALLOCATING, mi_heap_malloc_aligned, RING_ALIGNED, b, c) \
    X(ALLOCATING, mi_heap_zalloc_aligned, RING_ALIGNED, b, c) \
    X(ALLOCATING, mi_heap_calloc_aligned, RING_ALIGNED, array_bytes(b, c), d) \
    X(ALLOCATING, mi_heap_malloc_aligned_at, RING_MALLOC, b, 0) \
    X(ALLOCATING, mi_heap_zalloc_aligned_at, RING_CALLOC, b, 0) \
    X(WIDE_ALLOCATING, mi_heap_calloc_aligned_at, RING_CALLOC, array_bytes(b, c), 0) \
    X(ALLOCATING, mi_heap_strdup, RING_MALLOC, copy_bytes(b, SIZE_MAX), 0) \
    X(ALLOCATING, mi_heap_strndup, RING_MALLOC, copy_bytes(b, c), 0) \
    X(RESIZING, mi_heap_realloc, b, c, false) \
    X(RESIZING, mi_heap_reallocn, b, array_bytes(c, d), false) \
    X(RESIZING, mi_heap_reallocf, b, c, true) \
    X(RESIZING, mi_heap_rezalloc, b, c, false) \
    X(RESIZING, mi_heap_recalloc, b, array_bytes(c, d), false) \
    X(RESIZING, mi_heap_realloc_aligned, b, c, false) \
    X(WIDE_RESIZING, mi_heap_realloc_aligned_at, b, c, false) \
    X(RESIZING, mi_heap_rezalloc_aligned, b, c, false) \
    X(WIDE_RESIZING, mi_heap_rezalloc_aligned_at, b, c, false) \
    X(WIDE_RESIZING, mi_heap_recalloc_aligned, b, array_bytes(c, d), false) \
    X(WIDE_RESIZING, mi_heap_recalloc_aligned_at, b, array_bytes(c, d), false) \
    X(ALLOCATING, mi_heap_alloc_new, RING_MALLOC, b, 0) \
    X(ALLOCATING, mi_heap_alloc_new_n, RING_MALLOC, array_bytes(b, c), 0) \
    X(TEXT_GIVING, mi_heap_realpath, c == 0 ? result : NULL) \
    X(ALLOCATING, mi_theap_malloc, RING_MALLOC, b, 0) \
    X(ALLOCATING, mi_theap_malloc_small, RING_MALLOC, b, 0) \
    X(ALLOCATING, mi_theap_zalloc, RING_CALLOC, b, 0) \
    X(ALLOCATING, mi_theap_zalloc_small, RING_CALLOC, b, 0) \
    X(ALLOCATING, mi_theap_calloc, RING_CALLOC, array_bytes(b, c), 0) \
    X(ALLOCATING, mi_theap_malloc_aligned, RING_ALIGNED, b, c) \
    X(RESIZING, mi_theap_realloc, b, c, false)

#define EXTENSIONS(X) ALIASES(X) JEMALLOC(X) TCMALLOC(X) MIMALLOC(X) MIMALLOC_HEAPS(X)

#endif
