/* A libFuzzer target for the recorder's parser of rings.
 *
 * An input is 64-bit words. The first says how many of the rest go into an image's shared ring; the
 * others go into a thread's. Whatever they hold, the trace that the recorder writes must be whole.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "common/trace/reader.h"
#include "preload/recorder/serve/drain.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Snapshots see this map. Each region is wholly resident or absent, so needs no pagemap. */
static const char SMAPS[] =
    "10000-50000 rw-p 00000000 00:00 0 [heap]\nRss: 256 kB\nAnonymous: 256 kB\n"
    "50000-90000 ---p 00000000 00:00 0 \nRss: 0 kB\n";

static int file_holding(const char *text)
{
    int fd = memfd_create("fuzz", 0);
    g_assert(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
    return fd;
}

static void publish(const struct ring_consumer *ring, const uint8_t *words, size_t count)
{
    uint64_t sum = 0;
    count = MIN(count, ring->mask + 1);
    memcpy((void *)ring->words, words, count * sizeof sum);
    for (size_t i = 0; i < count; i++)
        sum = ring_checksum_add(sum, ring->words[i]);
    ring->header->head = ring_pack_head(count, sum);
}

static void run_image(struct recording *recording, const uint8_t *data, size_t words)
{
    struct join_request request = {.pointer_bytes = 8};
    /* /proc has no process -1, so nothing of this machine's is read as the image's. */
    struct image *image = image_new(recording, getpid(), -1, 0, &request, NULL);
    image->proc.smaps = file_holding(SMAPS);
    image->proc.maps = file_holding(SMAPS);
    image->rings.page->ring_count = 2;
    g_assert(rings_map_new(&image->rings));

    struct ring_reader **readers = (struct ring_reader **)image->rings.readers->pdata;
    size_t shared = MIN((size_t)(data[0] | data[1] << 8), words - 1);
    publish(&readers[0]->ring, data + 8, shared);
    publish(&readers[1]->ring, data + 8 * (1 + shared), words - 1 - shared);
    image->rings.page->clock = 1000;
    for (int round = 0; round < 2; round++) {
        drain(image);
        monitor_finish(image);
    }
    counters_read(image, &(struct control_counters){0});
    image_end(image, TRACE_ENDED_EXIT, image->fate.exit_status);
    image_dismiss(image, NULL);
}

static void release(struct recording *recording)
{
    GPtrArray *arrays[] = {recording->images, recording->departing, recording->dead,
                           recording->forks, recording->warnings};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_ptr_array_unref(arrays[i]);
    g_hash_table_unref(recording->processes);
    g_hash_table_unref(recording->keys);
    stacks_free(recording->stacks);
}

static void require_whole(int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    struct trace_file *file = trace_file_open(path, NULL);
    struct trace_reader *reader = trace_reader_new(file);
    while (trace_reader_next(reader) != NULL)
        continue;
    g_assert_cmpstr(trace_reader_damage(reader), ==, NULL);
    trace_reader_free(reader);
    trace_file_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < sizeof(uint64_t))
        return 0;
    int fd = file_holding("");
    /* A small limit on the trace's size makes the rings small. */
    struct recording_options options = {.session = "",
                                        .output = &(struct trace_output){.fd = dup(fd)},
                                        .settings.max_bytes = 1 << 20};
    struct recording recording;
    recording_init(&recording, &options);
    recording.session = &(struct session_page){0};
    run_image(&recording, data, size / sizeof(uint64_t));
    g_assert(writer_finish(recording.writer, "exit") == 0);
    release(&recording);
    require_whole(fd);
    close(fd);
    return 0;
}
