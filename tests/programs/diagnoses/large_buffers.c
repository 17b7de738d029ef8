// Freeing one large buffer makes glibc serve the next from its heap, between small records that
// stay. 120 MiB remains after they are freed; with a fixed threshold, 1 MiB.
// expect-problem: true
// expect-cause: survivors
// expect-site: audit_record
// expect-mib: 120
// expect-setting: MALLOC_MMAP_THRESHOLD_
#include "scenario.h"
#include <malloc.h>

enum { IMAGES = 200, IMAGE_BYTES = 614 * 1024 };
static void *volatile images[IMAGES], *volatile records[IMAGES];

static NOINLINE void *decode_image(size_t size)
{
    return memset(malloc(size), 1, size);
}

static NOINLINE void *audit_record(void)
{
    return memset(malloc(3000), 1, 3000);
}

int main(void)
{
    images[0] = decode_image(2 * MIB);
    free(images[0]);
    for (int i = 0; i < IMAGES; i++) {
        images[i] = decode_image(IMAGE_BYTES);
        records[i] = audit_record();
    }
    for (int i = 0; i < IMAGES; i++)
        free(images[i]);
    checkpoint("idle");
    malloc_trim(0);
    checkpoint("trimmed");
    return 0;
}
