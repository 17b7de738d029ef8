/* System V shared memory. Attaching a segment is recorded as a shared mmap, and detaching it as a
 * munmap, under the process lock like those. */
#include <sys/shm.h>

#include "preload/shim/elf/patch.h"
#include "preload/shim/events/emit.h"
#include "preload/shim/events/memory.h"
#include "preload/shim/events/peak.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/shim/scripts/readable.h"
#include "preload/wire/sys.h"

enum { SHEET_ATTACHMENTS = 240 };

/* shmdt is given no size. */
struct attachment {
    uintptr_t address; /* 0: unused */
    size_t bytes;
};

struct sheet {
    struct sheet *next;
    struct attachment attachments[SHEET_ATTACHMENTS];
};

static struct sheet *sheets; /* under the process lock */

static struct attachment *find(uintptr_t address)
{
    for (struct sheet *sheet = sheets; sheet != NULL; sheet = sheet->next)
        for (size_t i = 0; i < SHEET_ATTACHMENTS; i++)
            if (sheet->attachments[i].address == address)
                return &sheet->attachments[i];
    return NULL;
}

static void remember(uintptr_t address, size_t bytes)
{
    struct attachment *attachment = find(address);
    if (attachment == NULL)
        attachment = find(0);
    if (attachment == NULL) {
        struct sheet *sheet = tracer_map(sizeof *sheet);
        if (sheet == NULL)
            return;
        sheet->next = sheets;
        sheets = sheet;
        attachment = sheet->attachments;
    }
    *attachment = (struct attachment){address, bytes};
}

static size_t segment_bytes(int id)
{
    struct shmid_ds status = {0};
    SYS(shmctl, id, IPC_STAT, &status);
    return page_ceiling(status.shm_segsz);
}

static void *stub_shmat(int id, const void *address, int flags)
{
    struct caller caller = CALLER;
    struct image_page *image = session_image();
    size_t bytes = image != NULL ? segment_bytes(id) : 0;
    int prot =
        PROT_READ | (flags & SHM_RDONLY ? 0 : PROT_WRITE) | (flags & SHM_EXEC ? PROT_EXEC : 0);
    if ((flags & SHM_REMAP) && bytes >= PEAK_RELEASE_BYTES)
        peak_before_release();
    mapping_begin(image);
    long result = SYS(shmat, id, address, flags);
    if (!sys_failed(result) && bytes > 0) {
        struct ring_mapping body = {TRACE_MMAP,
                                    TRACE_ORIGIN_PROGRAM,
                                    (uintptr_t)result,
                                    bytes,
                                    {prot, MAP_SHARED | MAP_ANONYMOUS}};
        emit_record(&caller, RING_MAPPING, &body, sizeof body);
    }
    mapping_end(image);
    if (!sys_failed(result) && bytes > 0) {
        process_lock();
        remember((uintptr_t)result, bytes);
        process_unlock();
    } else if (result == -ENOMEM || result == -EAGAIN) {
        emit_failure(&caller, TRACE_FAILED_MMAP, bytes, (int)-result, prot, MAP_SHARED);
    }
    return (void *)sys_to_libc(result);
}

static int stub_shmdt(const void *address)
{
    struct caller caller = CALLER;
    struct image_page *image = session_image();
    if (image != NULL)
        peak_before_release();
    mapping_begin(image);
    struct withdrawal *withdrawal = withdrawal_begin((uintptr_t)address, SIZE_MAX);
    long result = SYS(shmdt, address);
    withdrawal_end(withdrawal);
    struct attachment *attachment = result == 0 ? find((uintptr_t)address) : NULL;
    if (attachment != NULL) {
        struct ring_mapping body = {
            TRACE_MUNMAP, TRACE_ORIGIN_PROGRAM, attachment->address, attachment->bytes, {0}};
        emit_record(&caller, RING_MAPPING, &body, sizeof body);
        attachment->address = 0;
    }
    mapping_end(image);
    return (int)sys_to_libc(result);
}

bool system_v_redirect(void)
{
    static const struct binding stubs[] = {
        {"shmat", (void *)stub_shmat, NULL},
        {"shmdt", (void *)stub_shmdt, NULL},
    };
    return patch_libc_code(stubs, COUNT_OF(stubs));
}
