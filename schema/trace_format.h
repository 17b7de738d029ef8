/* The trace file: what the recorder writes and the analyzer reads.
 *
 * A file is one trace_header and then chunks. A chunk is a trace_chunk_header and three sections:
 *   index      plain bytes: one entry for each snapshot in the chunk, so that a reader can choose
 *              among snapshots before it reads any record
 *   records    a zstd frame: whole records, in the order in which things happened
 *   addresses  a zstd frame: the address of each heap record, kept apart as it compresses better
 * Fixed-size integers are little-endian.
 *
 * A chunk decodes without those before it: its addresses count from 0, and its records section
 * opens with three varints, the current process, the current thread and the clock in microseconds.
 * In format 1 those are absent, and all four carry over from the chunk before.
 *
 * A record starts with its tag. Tags below TRACE_FIRST_SIZED have a fixed list of fields. The
 * others are followed by the length of their body; a reader ignores trailing fields that it does
 * not know and reads missing ones as 0 or "". An unknown tag from TRACE_FIRST_OPTIONAL up is
 * skipped; any other unknown tag is damage. A field is a varint, or text (marked "text" below): a
 * varint length and that many bytes, in no particular encoding. trace_codec.h has the encodings.
 *
 * Modules, symbols, frames, script frames, stack nodes, stacks, processes, forks and snapshots are
 * each numbered from 1 in order of definition, across the whole file, and are defined before use.
 * A checkpoint may skip processes and forks, and the index snapshots. 0 means none. A field marked
 * "+1" holds its value plus one, and 0 where the value is unknown or unlimited.
 *
 * The recorder holds an exclusive flock() on the file until it has written TRACE_END.
 */
#ifndef SCHEMA_TRACE_FORMAT_H
#define SCHEMA_TRACE_FORMAT_H

#include <stdint.h>

#define TRACE_MAGIC "FRAGTRC\n"

enum {
    TRACE_VERSION = 3,
    TRACE_CHUNK_MAGIC = 0x4b4c4246,
    TRACE_SESSION_BYTES = 32,
    TRACE_THREAD_NAME_BYTES = 16,

    /* The writer stays within these limits, and a trace that passes one is damaged. */
    TRACE_MAX_SECTION_BYTES = 8 << 20, /* of one section, compressed or not */
    TRACE_MAX_RECORD_BYTES = 1 << 20,  /* of one record's body */
    TRACE_MAX_TEXT_BYTES = 1 << 16,
    TRACE_MAX_STACK_DEPTH = 512,  /* deeper stacks keep their innermost frames */
    TRACE_MAX_SCRIPT_DEPTH = 256, /* likewise */
    TRACE_MAX_MODULES = 1 << 18,
    TRACE_MAX_SYMBOLS = 1 << 22,
    TRACE_MAX_FRAMES = (1 << 22) - 1,
    TRACE_MAX_SCRIPT_FRAMES = 1 << 23,
    TRACE_MAX_NODES = 1 << 26,
    TRACE_MAX_STACKS = 1 << 23,
    TRACE_MAX_PROCESSES = 1 << 22,
    TRACE_MAX_RUNNING_PROCESSES = 1 << 15,
    TRACE_MAX_SNAPSHOTS = 1 << 23,
    TRACE_MAX_BUILD_ID_BYTES = 256,
    TRACE_MAX_REGIONS = 1 << 21,      /* of one snapshot */
    TRACE_MAX_PAGE_RUNS = 1 << 24,    /* of one snapshot */
    TRACE_MAX_MALLOC_HEAPS = 1 << 14, /* of one snapshot */
    TRACE_MAX_SIZE_CLASSES = 1 << 10, /* of one snapshot */
    TRACE_MAX_NAME_BYTES = 1 << 28,   /* of all paths and symbols together */
};

struct trace_header {
    char magic[8];
    uint32_t version; /* stays at this offset in every version */
    uint32_t root_pid;
    uint64_t started_at_ns;            /* since the Unix epoch */
    char session[TRACE_SESSION_BYTES]; /* names the recorder's socket (control.h); NUL-padded */
    uint32_t reserved;
    uint32_t crc; /* zlib's CRC-32 of the bytes above */
};

struct trace_chunk_header {
    uint32_t magic;
    uint32_t sequence; /* 0, 1, 2, ... */
    uint32_t index_bytes;
    uint32_t record_bytes; /* in the file; an empty section has 0 here and below */
    uint32_t record_raw_bytes;
    uint32_t address_bytes;
    uint32_t address_raw_bytes;
    uint32_t payload_crc; /* of the three sections as stored */
    uint32_t crc;         /* of the bytes above */
};

_Static_assert(sizeof(struct trace_header) == 64, "the header has no padding");
_Static_assert(sizeof(struct trace_chunk_header) == 36, "the chunk header has no padding");

/* An index entry is five varints: snapshot, process, trace_snapshot_kind, time_ns, and the
 * program's resident bytes. */

enum trace_tag {
    /* Heap records belong to the current process and thread. Those marked @ take the next
     * address from the address section. slack is the usable size less the requested size. */
    TRACE_FREE = 1,    /* @ */
    TRACE_MALLOC = 2,  /* @ stack, size, slack; also operator new and realloc(NULL) */
    TRACE_CALLOC = 3,  /* @ stack, size, slack */
    TRACE_ALIGNED = 4, /* @ stack, size, slack, log2 of the alignment; see trace_object_weight */
    TRACE_RESIZE_BEGIN = 5,  /* @ From here the block's address may be reused by another thread.
                              *   The same thread ends the resize with one of the next three; if
                              *   the image ends first, the block counts as still live. */
    TRACE_RESIZED = 6,       /* @ stack, size, slack: the block that replaces it */
    TRACE_RESIZE_FAILED = 7, /* the block is live as before */
    TRACE_RESIZE_FREED = 8,  /* the block is gone and nothing replaces it */
    TRACE_THREAD = 9,  /* thread id: makes it current; ids are reused after TRACE_THREAD_END */
    TRACE_SWITCH = 10, /* process: makes it current; TRACE_THREAD follows where needed */
    TRACE_TIME = 11,   /* microseconds to add to the clock, which starts at 0 */

    TRACE_FIRST_SIZED = 32,

    /* text path, text build id (raw bytes, may be empty) */
    TRACE_MODULE = 32,
    /* text name, as in the symbol table: mangled */
    TRACE_SYMBOL = 33,
    /* module, offset, symbol. The offset is a return address in the module's own ELF addresses, so
     * offset - 1 lies in the call. With module 0 (generated code) it is the absolute address. */
    TRACE_FRAME = 34,
    /* parent node, count, then count frames from the outermost inwards. Each frame defines a node
     * whose parent is the node before it. The last node (the parent node if count is 0) is the
     * innermost frame of a new stack. Stack 0 is the empty stack. Stacks hold no tracer frames. */
    TRACE_STACK = 35,

    /* Defines a process image and makes it current:
     * pid, parent process (which forked or spawned it, or which it replaces), fork (whose state it
     * inherits; 0 for a fresh image), trace_process_flags, pointer bytes, page bytes,
     * text command (arguments separated by NUL), text executable, text allocator ("glibc",
     * "jemalloc", "tcmalloc", "mimalloc", a library's file name, or "" if unknown),
     * text allocator's path, text the allocator's settings (NAME=VALUE, ended by NUL or newline),
     * then the four fields of struct mmap_windows (free_space.h), and from format 2:
     * machine (as ELF's e_machine), trace_coverage, sample rate (one page in so many; else 1), and
     * if that is above 1 the salt of sampling.h */
    TRACE_PROCESS = 36,
    /* Defines a fork: the current process's state here is what one later TRACE_PROCESS inherits.
     * The parent may end first, and a fork that failed has no child. */
    TRACE_FORK = 37,
    /* trace_ended_by, exit status +1 (128 + the signal for a signal), complete (0 or 1).
     * Where no TRACE_SNAPSHOT_END came before, the reader derives the last snapshot. */
    TRACE_PROCESS_END = 38,
    /* the current thread has exited; a few heap records of its clean-up may still follow */
    TRACE_THREAD_END = 39,

    /* Successful mapping calls of the current process and thread. Each starts with
     * stack, trace_origin, address, size. Sizes are whole pages; other arguments are as in Linux.
     */
    TRACE_MMAP = 40,     /* ..., prot, flags */
    TRACE_MUNMAP = 41,   /* ... */
    TRACE_MPROTECT = 42, /* ..., prot */
    TRACE_MADVISE = 43,  /* ..., advice; only those that drop pages */
    TRACE_MREMAP = 44,   /* ..., new address, new size, flags */
    TRACE_BRK = 45, /* ...: address is the old break and size the new one; neither is rounded */

    /* stack, trace_failed_call, size, errno, prot, flags (both 0 for a block), RLIMIT_AS +1,
     * RLIMIT_DATA +1, RLIMIT_MEMLOCK +1. A stack's first failure is followed by a
     * TRACE_SNAPSHOT_FAILURE from the same thread. Mapping calls that fail inside the allocator are
     * not failures. */
    TRACE_FAILURE = 46,

    /* virtual, private and resident bytes of the current process, less the tracer's; a resident
     * size that it reached between samples and above them all, or 0 */
    TRACE_SAMPLE = 47,

    /* Defines a snapshot of the current process. Its regions follow, lowest first, perhaps
     * TRACE_ALLOCATOR_STATE or TRACE_SLAB_STATE and its pages, and then TRACE_SNAPSHOT_DONE;
     * nothing else comes between. trace_snapshot_kind, trace_snapshot_flags, text label, the
     * kernel's virtual, private and resident bytes (each +1; the tracer's included), cgroup charge
     * +1, cgroup limit +1, RLIMIT_AS +1, RLIMIT_DATA +1, vm.max_map_count +1, vm.overcommit_memory
     * +1, RAM and swap +1, CommitLimit +1, Committed_AS +1, number of mappings as the kernel counts
     * them, how many marks of its label a window has dropped since the one before */
    TRACE_SNAPSHOT = 48,
    /* One line of smaps, split where the tracer's memory shares it; [vsyscall] is left out.
     * address, size, trace_region_flags, file offset, text path (or "[heap]" and the like), then
     * bytes: Rss, Pss, Anonymous, Private_Dirty, LazyFree, AnonHugePages, Swap */
    TRACE_REGION = 49,
    /* Resident pages of the region before it, the shared zero page aside: pairs of (pages absent,
     * pages present) to the end of the body, continuing from the region's start or from the
     * previous TRACE_PAGES. Only regions with anonymous or shared memory have these. */
    TRACE_PAGES = 50,
    TRACE_SNAPSHOT_DONE = 51,

    /* text reason: "exit", "max_size", "duration", "interrupted" or "inspect". The last record. */
    TRACE_END = 52,

    /* One part of what stands for events that a window has dropped: see checkpoint.h. */
    TRACE_CHECKPOINT = 53,
    /* Defines a script frame: its caller's script frame, trace_language, function and file (both
     * symbols), line, and 1 if native code entered the evaluator for it. With no language it is
     * only such an entry. */
    TRACE_SCRIPT_FRAME = 54,
    /* Defines a stack: the stack whose native frames it has, and its innermost script frame. */
    TRACE_SCRIPT_STACK = 55,

    TRACE_FIRST_OPTIONAL = 128,

    /* process (0: the whole recording), trace_note_kind, text: a sentence for the user */
    TRACE_NOTE = 128,
    /* frame, symbol: names a frame of generated code, some time after its definition */
    TRACE_FRAME_NAME = 129,
    /* stack, trace_pool_action, pool (the program's handle), address, size, text name */
    TRACE_POOL = 130,
    /* trace_thread_action of the current thread, stack, handle (a pthread_t), token,
     * trace_thread_flags, text name */
    TRACE_THREAD_INFO = 131,
    /* What glibc's allocator said of itself; only inside a snapshot. Trim threshold, mmap
     * threshold, top pad, most arenas (0: by the CPUs), most chunks in a bin of a thread's cache,
     * bytes and chunks in those caches, bytes in use +1 (as mallinfo counts), number of heaps.
     * Then for each heap, lowest first: address, size, bytes in its free top, arena (0: the main
     * one), that arena's threads, whether its free lists were read, and of the whole resident
     * pages that those cover below the top, the bytes in all and those that a trim returns. */
    TRACE_ALLOCATOR_STATE = 132,
    /* One part of a pointer scan, which may come after its process has ended: snapshot,
     * trace_scan_part, and that part's fields */
    TRACE_POINTER_SCAN = 133,
    /* A group of the blocks that a walk of the heap found: snapshot (0: as tracing began),
     * least and greatest size, blocks, bytes, free bytes next to them on their pages, text type
     * (mangled as in C++, also where it is Python's) or "" */
    TRACE_BLOCK_CLASS = 134,
    /* What jemalloc, tcmalloc or mimalloc said of itself; only inside a snapshot. Bytes in slots
     * that are handed out, in slabs, in free pages that it keeps, that a purge would return, and in
     * caches; number of caches, number of size classes. Then for each class, smallest first: size,
     * slabs, their bytes, their resident bytes, slots, live blocks, those blocks' bytes, cached
     * blocks. */
    TRACE_SLAB_STATE = 135,
    /* After that: trace_slab_pages, then pairs of (bytes passed over, bytes of that kind) to the
     * end of the body, continuing from 0 or from the previous record of that kind. */
    TRACE_SLAB_PAGES = 136,
    /* An allocation that was drawn for the rates of a sampled process: stack, size, weight */
    TRACE_DRAW = 140,

    /* text title as ps shows it, text name of the first thread */
    TRACE_TITLE = 144,
    /* Of all processes together: how many, their PSS less the tracer's +1, the tracer's +1; and
     * where a window has dropped their events, 1 and their live bytes +1 */
    TRACE_TREE_SAMPLE = 145,
    /* These two describe the process's next snapshot. Locked ranges come lowest first:
     * address, size, trace_contents, stack of the call that locked it, whether that was mlockall */
    TRACE_LOCKED = 146,
    /* stack, trace_memory_file_kind, count, bytes that are not mapped, unused bytes, text path */
    TRACE_MEMORY_FILES = 147,
    /* These two also describe the next snapshot. A sampled page that holds only zeros: address, the
     * resident bytes that it stands for */
    TRACE_BLANK_PAGE = 148,
    /* ns for which the process has so far been running, or ready to */
    TRACE_BUSY = 149,

    /* These three belong to the whole recording.
     * text the cgroup's path, text that of the group whose limit binds, then each cgroup_figure
     * (cgroup.h) +1 */
    TRACE_CGROUP_SAMPLE = 160,
    /* Processes or files of one name, in the sample before: category (a cgroup_figure), count,
     * bytes, bytes of the largest, its pid, text name */
    TRACE_CGROUP_HOLDER = 161,
    /* process (0 if it was not traced), pid (0 if unknown), its bytes +1, text name */
    TRACE_OOM_KILL = 162,
};

/* One of pymalloc's objects is a TRACE_ALIGNED with an alignment that no block can have. That says
 * how many objects it stands for, which is a power of two and the same throughout a process. */
enum { TRACE_EXACT_OBJECT = 57, TRACE_MAX_OBJECT_WEIGHT = 1 << (63 - TRACE_EXACT_OBJECT) };

/* Added to the address in the TRACE_FREE of an object that Python's collector of cycles frees. */
enum { TRACE_COLLECTED_OBJECT = 1 };

static inline uint8_t trace_object_alignment(uint32_t weight)
{
    return (uint8_t)(TRACE_EXACT_OBJECT + __builtin_ctz(weight));
}

/* 0 for a block of any other kind. */
static inline uint32_t trace_object_weight(uint8_t alignment_log2)
{
    return alignment_log2 < TRACE_EXACT_OBJECT ? 0 : 1U << (alignment_log2 - TRACE_EXACT_OBJECT);
}

enum trace_slab_pages {
    TRACE_SLAB_PAGES_USED = 0,   /* slabs that have a live block */
    TRACE_SLAB_PAGES_CACHED = 1, /* slabs that have none, which a cache or their thread keeps */
    TRACE_SLAB_PAGES_FREE = 2,   /* in no slab */
    TRACE_SLAB_PAGES_KINDS
};

enum trace_scan_part {
    /* The blocks of one stack and holder: trace_holder_kind, stack, bytes, blocks, text holder (a
     * global's is mangled), whether the path is cut, count, then the stacks of that many blocks on
     * a shortest path, from these blocks towards the holder; text path in a runtime's terms, or ""
     */
    TRACE_SCAN_GROUP = 0,
    TRACE_SCAN_LOST = 1,     /* count, then that many addresses, each less the one before */
    TRACE_SCAN_INDIRECT = 2, /* likewise */
    TRACE_SCAN_DONE = 3,     /* ns for which the process was stopped, ns that the scan took */
};

enum { TRACE_MAX_PATH_STEPS = 12, TRACE_MAX_SCAN_ADDRESSES = 1024 }; /* of one record */

enum trace_holder_kind {
    TRACE_HOLDER_LOST = 0,
    TRACE_HOLDER_INDIRECT = 1, /* only lost blocks point to them */
    TRACE_HOLDER_SHARED = 2,   /* several holders do */
    TRACE_HOLDER_GLOBAL = 3,
    TRACE_HOLDER_THREAD = 4,
    TRACE_HOLDER_MAPPING = 5,
    TRACE_HOLDER_PARENT = 6,  /* inherited across fork, and unreachable in the child */
    TRACE_HOLDER_KERNEL = 7,  /* as the data of an epoll entry or a timer */
    TRACE_HOLDER_GARBAGE = 8, /* only cycles do, which a runtime's collector has yet to find */
};

/* How much of a process's heap the trace knows. */
enum trace_coverage {
    TRACE_COVERAGE_FULL = 0,     /* every block, from the start of the process */
    TRACE_COVERAGE_SAMPLED = 1,  /* the blocks on one page in so many */
    TRACE_COVERAGE_ATTACHED = 2, /* every block since tracing began, and those found there then */
    TRACE_COVERAGE_HEAP = 3,     /* the blocks found in its memory at one moment, without stacks */
    TRACE_COVERAGE_NONE = 4,     /* no block */
};

enum trace_process_flags {
    TRACE_PROCESS_BLOCKS_HIDDEN = 1,    /* its allocator is in the executable: no heap records */
    TRACE_PROCESS_WRAPPERS_ONLY = 2,    /* libc's own mapping calls are not recorded */
    TRACE_PROCESS_INSPECTED = 4,        /* never traced: one snapshot and nothing else */
    TRACE_PROCESS_APPROXIMATE_FORK = 8, /* its TRACE_FORK is a little early or late */
    TRACE_PROCESS_TWO_ALLOCATORS = 16,  /* its blocks are glibc's and mimalloc's */
    TRACE_PROCESS_OBJECTS = 32,         /* every one of pymalloc's objects is a block */
    TRACE_PROCESS_ATTACHED = 64,        /* tracing began while it was running */
    TRACE_PROCESS_NOT_WALKED = 128,     /* the blocks that it had then are unknown */
    TRACE_PROCESS_HOLDERS = 256,        /* pointer scans were asked for */
};

enum trace_language {
    TRACE_LANGUAGE_NONE = 0,
    TRACE_LANGUAGE_PYTHON = 1,
    TRACE_LANGUAGE_RUBY = 2,
    TRACE_LANGUAGE_PERL = 3,
    TRACE_LANGUAGE_PHP = 4,
    TRACE_LAST_LANGUAGE = TRACE_LANGUAGE_PHP,
};

enum trace_ended_by {
    TRACE_ENDED_EXIT = 0,
    TRACE_ENDED_SIGNAL = 1,
    TRACE_ENDED_EXEC = 2,
    TRACE_ENDED_LIMIT = 3,
    TRACE_ENDED_RUNNING = 4, /* it outlived its trace */
};

enum trace_origin {
    TRACE_ORIGIN_PROGRAM = 0,
    TRACE_ORIGIN_ALLOCATOR = 1, /* called by the allocator, for its heap or its own tables */
    TRACE_ORIGIN_PYMALLOC = 2,  /* the mmap of an arena whose objects are recorded, or sampled */
};

enum trace_failed_call {
    TRACE_FAILED_BLOCK = 0, /* malloc and its family; a size that overflowed is UINT64_MAX */
    TRACE_FAILED_MMAP = 1,
    TRACE_FAILED_MREMAP = 2,
    TRACE_FAILED_MPROTECT = 3,
    TRACE_FAILED_BRK = 4,
    TRACE_FAILED_MLOCK = 5,  /* a size of 0 is mlockall */
    TRACE_FAILED_THREAD = 6, /* the kernel would start no thread; its size is 0 */
};

enum trace_snapshot_kind {
    TRACE_SNAPSHOT_BASELINE = 0, /* at start-up and before exec: informs the model, is not listed */
    TRACE_SNAPSHOT_MARK = 1,
    TRACE_SNAPSHOT_FAILURE = 2,
    TRACE_SNAPSHOT_PEAK = 3, /* the resident size was the highest so far */
    TRACE_SNAPSHOT_PERIODIC = 4,
    TRACE_SNAPSHOT_END = 5,
    /* From format 3: */
    TRACE_SNAPSHOT_STEADY = 6,         /* its size had just stopped changing */
    TRACE_SNAPSHOT_BEFORE_RELEASE = 7, /* it was about to free much of what it had live */
};

enum trace_snapshot_flags {
    TRACE_SNAPSHOT_EXACT = 1,         /* no event of any thread happened while it was taken */
    TRACE_SNAPSHOT_SETTLED = 2,       /* no mapping call did: its regions may correct the model */
    TRACE_SNAPSHOT_HAS_REGIONS = 4,   /* the map could be read */
    TRACE_SNAPSHOT_HAS_PAGES = 8,     /* page residency could be read */
    TRACE_SNAPSHOT_HAS_BSS = 16,      /* only regions with TRACE_REGION_BSS are such data */
    TRACE_SNAPSHOT_MISSED_FREES = 32, /* blocks were freed unseen, so none is known from here on */
};

enum trace_region_flags {
    TRACE_REGION_READ = 1,
    TRACE_REGION_WRITE = 2,
    TRACE_REGION_EXECUTE = 4,
    TRACE_REGION_SHARED = 8,
    TRACE_REGION_FILE = 16,       /* has an inode */
    TRACE_REGION_TRACER = 32,     /* the tracer's own; never the subject of a mapping record */
    TRACE_REGION_GROWS_DOWN = 64, /* keeps a guard gap free below it */
    /* What only the recorder can tell of an anonymous region, and only says for `inspect`. */
    TRACE_REGION_BSS = 128,   /* the zeroed data of the module below it */
    TRACE_REGION_STACK = 256, /* a thread's stack, or its guard */
    TRACE_REGION_LOCKED = 512,
    TRACE_REGION_LOCKED_ON_FAULT = 1024,
};

enum trace_note_kind {
    TRACE_NOTE_DEGRADED = 0,      /* some figures are missing or approximate */
    TRACE_NOTE_LOST_EVENTS = 1,   /* why a process is incomplete */
    TRACE_NOTE_UNTRACED = 2,      /* a descendant ran a program that cannot be traced */
    TRACE_NOTE_UNTRACED_ROOT = 3, /* so did the command itself */
};

enum trace_thread_action {
    TRACE_THREAD_CREATE = 0, /* stack, token: it is about to create a thread */
    TRACE_THREAD_START = 1,  /* handle, flags, and the token of its creation */
    TRACE_THREAD_JOIN = 2,   /* handle: it has joined that thread */
    TRACE_THREAD_DETACH = 3, /* handle */
    TRACE_THREAD_NAME = 4,   /* name, and the handle unless it names itself */
};

enum trace_thread_flags {
    TRACE_THREAD_DETACHED = 1,
    TRACE_THREAD_GIVEN_STACK = 2, /* the program supplied its stack */
};

enum trace_contents { TRACE_CONTENTS_UNKNOWN, TRACE_CONTENTS_USED, TRACE_CONTENTS_BLANK };

enum trace_memory_file_kind { TRACE_MEMFD, TRACE_DELETED_FILE, TRACE_SYSTEM_V_SEGMENT };

enum trace_pool_action {
    TRACE_POOL_CREATE = 0, /* size is its capacity */
    TRACE_POOL_DESTROY = 1,
    TRACE_POOL_RESIZE = 2,         /* size is its new capacity */
    TRACE_POOL_SEGMENT_FRESH = 3,  /* address, size */
    TRACE_POOL_SEGMENT_REUSED = 4, /* address, size */
    TRACE_POOL_SEGMENT_RETURN = 5, /* address */
    TRACE_POOL_ALLOC = 6,          /* address, size */
    TRACE_POOL_FREE = 7,           /* address */
};

#endif
