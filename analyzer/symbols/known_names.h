/* The names by which allocators, runtimes and well-known allocation wrappers are recognised by
 * roles.c. Each list is words separated by spaces. In a word, * and ? are wildcards and ~ is a
 * space. */
#ifndef ANALYZER_SYMBOLS_KNOWN_NAMES_H
#define ANALYZER_SYMBOLS_KNOWN_NAMES_H

#include <stddef.h>

/* Modules, by file name. */
static const char allocator_modules[] =
    "libjemalloc* libtcmalloc* libmimalloc* libtbbmalloc* libsnmalloc* librpmalloc* libhoard* "
    "libhardened_malloc* libscudo* libfragtrace*";

static const char libc_modules[] =
    "libc.so* libc-2.* libpthread.so* libpthread-2.* libdl.so* libdl-2.* "
    "librt.so* libm.so* libresolv.so* libgcc_s.so* linux-vdso* "
    "linux-gate* [vdso]";

static const char loader_modules[] = "ld-linux* ld-2.* ld.so*";

static const char standard_modules[] = "libstdc++.so* libc++.so* libc++abi.so* libstd-*.so "
                                       "System.*.dll libSystem.Native.so";

/* Functions, by demangled name. */
static const char allocator_functions[] =
    "malloc calloc realloc reallocarray posix_memalign aligned_alloc memalign valloc pvalloc "
    "mallocx rallocx xallocx operator~new operator~new[] je_*alloc* je_posix_memalign _rjem_* "
    "tc_*alloc tc_new* tc_*memalign tcmalloc::* mi_*alloc* mi_new* __rust_alloc* __rust_realloc "
    "__rdl_* __rg_* __rustc::__r*";

static const char libc_functions[] = "_start __libc_start_main __libc_csu_init";

static const char standard_functions[] = "std::* __gnu_cxx::* __cxxabiv1::* __cxa_*";

static const char *const wrapper_functions[] = {
    /* A C++ class's own */
    "*::operator~new *::operator~new[]",
    /* gnulib, libiberty, git, bash, OpenSSH, tmux and many more */
    "xmalloc xcalloc xrealloc xreallocarray xrecallocarray xzalloc xnmalloc xnrealloc x2realloc "
    "x2nrealloc xpalloc ximalloc xicalloc xirealloc xizalloc xcharalloc xmemalign xmemdup ximemdup "
    "xmemdup0 xstrdup xstrndup xasprintf xvasprintf xmallocz xmallocz_gently xmemdupz do_xmalloc "
    "do_xmallocz xmmap xmmap_gently sh_xmalloc sh_xrealloc rpl_malloc rpl_calloc rpl_realloc "
    "emalloc ecalloc erealloc estrdup safe_malloc safe_calloc safe_realloc checked_malloc",
    /* fragtrace.h */
    "fragtrace_*_if_traced",
    /* Redis, Valkey, hiredis */
    "zmalloc zcalloc zrealloc zstrdup zcalloc_num z*alloc_usable ztry*alloc ztry*alloc_usable* "
    "zmalloc_no_tcache valkey_malloc valkey_calloc valkey_realloc sds_malloc sds_realloc "
    "hi_malloc hi_calloc hi_realloc RM_Alloc RM_Calloc RM_Realloc",
    /* Python */
    "PyMem_*alloc _PyMem_*alloc* PyObject_?alloc PyObject_Realloc _PyObject_?alloc "
    "_PyObject_Realloc _PyMem_RawStrdup _PyMem_RawWcsdup _PyObject_Arena* _PyObject_VirtualAlloc "
    "_PyMem_ArenaAlloc pymalloc_* allocate_from_new_pool new_arena",
    /* SQLite */
    "sqlite3_malloc sqlite3_malloc64 sqlite3_realloc sqlite3_realloc64 sqlite3Malloc "
    "sqlite3MallocZero sqlite3Realloc sqlite3MemMalloc sqlite3MemRealloc sqlite3DbMalloc* "
    "sqlite3DbRealloc* sqlite3DbStrDup sqlite3DbStrNDup dbMallocRawFinish dbReallocFinish "
    "mallocWithAlarm",
    /* GLib */
    "g_malloc* g_realloc* g_try_malloc* g_try_realloc* g_aligned_alloc* g_slice_alloc* "
    "g_slice_copy g_memdup* g_strdup g_strdup_inline g_strndup g_strdup_printf g_strdup_vprintf "
    "g_vasprintf",
    /* OpenSSL, BoringSSL */
    "CRYPTO_*alloc CRYPTO_*alloc_array CRYPTO_memdup CRYPTO_strdup CRYPTO_strndup OPENSSL_*alloc "
    "OPENSSL_memdup OPENSSL_strdup",
    /* nginx, APR, talloc */
    "ngx_alloc ngx_calloc ngx_memalign ngx_palloc* ngx_pnalloc ngx_pcalloc ngx_pmemalign "
    "ngx_pstrdup apr_palloc apr_pcalloc _talloc* __talloc*",
    /* PostgreSQL */
    "palloc palloc0 palloc_extended palloc_aligned repalloc repalloc0 repalloc_huge pstrdup "
    "pnstrdup MemoryContextAlloc* MemoryContextStrdup AllocSetAlloc* AllocSetRealloc "
    "GenerationAlloc* SlabAlloc* BumpAlloc* pg_malloc* pg_realloc pg_strdup guc_malloc "
    "guc_realloc guc_strdup",
    /* .NET */
    "SystemNative_*alloc SystemNative_AlignedAlloc PAL_malloc PAL_realloc ClrMalloc VirtualAlloc "
    "ClrVirtualAlloc* CorUnix::InternalMalloc ReserveVirtualMemory VIRTUAL*Memory "
    "GCToOSInterface::Virtual* VirtualReserveInner VMToOSInterface::*",
    /* HotSpot, V8, node, libuv */
    "os::malloc os::realloc os::strdup AllocateHeap ReallocateHeap os::*reserve_memory* "
    "os::*commit_memory* os::Linux::commit_memory* anon_mmap v8::base::OS::Allocate "
    "v8::base::PageAllocator::AllocatePages "
    "v8::internal::AllocWithRetry node::Unchecked*alloc* uv__malloc uv__calloc uv__realloc "
    "uv__reallocf uv__strdup",
    /* Go: cgo's stubs, its C.malloc, C.CString and C.CBytes, and the runtime's way into C */
    "_cgo_*_Cfunc_* *._Cfunc_* *._C2func_* *._cgo_cmalloc* runtime.asmcgocall* runtime.cgocall",
    /* Perl, Ruby, PHP, Lua, Tcl */
    "Perl_safesys*alloc Perl_savepv Perl_savepvn ruby_x*alloc* objspace_x*alloc* _emalloc* "
    "_ecalloc _erealloc* _safe_emalloc __zend_malloc __zend_realloc l_alloc luaM_malloc_ "
    "luaM_realloc_ luaM_saferealloc_ Tcl_Alloc Tcl_Realloc TclpAlloc",
    /* LLVM, Qt, FFmpeg, libevent, zlib, jansson, jq, ICU, GMP, curl, MySQL, SDL */
    "llvm::safe_*alloc llvm::allocate_buffer QArrayData::allocate av_malloc av_mallocz av_calloc "
    "av_realloc av_strdup event_mm_*alloc_ zcalloc jsonp_malloc jv_mem_*alloc uprv_*alloc* "
    "__gmp_default_*allocate my_malloc my_realloc SDL_*alloc",
    NULL,
};

/* Source files whose functions are inlined into programs. */
static const char libc_sources[] = "/usr/include/bits/* /usr/include/*-linux-gnu*/bits/* "
                                   "/usr/include/stdlib.h /usr/include/stdio.h";

static const char standard_sources[] = "*/include/c++/* /rustc/* /rust/deps/* */rustlib/src/rust/*";

/* Generated code: the runtime's own functions, and its scripts or assemblies. */
static const char runtime_functions[] =
    "*::IL_STUB_* stub<* Builtin:* BytecodeHandler:* Interpreter "
    "StubRoutines* *~Runtime1~stub call_stub java.* jdk.internal.* sun.*";

/* What a site is not named after where a method of the program called it: the native code of the
 * JVM, of node and of .NET, and the rest of Java's own packages. */
static const char engine_modules[] = "libjvm.so libjava.so libnio.so libnet.so libzip.so libj9* "
                                     "node nodejs node-* libnode.so* libv8* libcoreclr.so";

static const char engine_methods[] = "jdk.* javax.* com.sun.*";

static const char runtime_sources[] = "System.* node:*";

#endif
