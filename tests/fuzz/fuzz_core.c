/* Takes any bytes as a core, walks its heap and scans it. The seeds are real cores of a program
 * with a small heap, under each allocator, less every page that the walk does not need. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/recorder/heaps/block_classes.h"
#include "preload/recorder/heaps/heap_capture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

static uint8_t *word_in_use(uint8_t *data, size_t size, GRand *random)
{
    uint8_t *word = data;
    for (int tries = 0; tries < 1000 && (word == data || word_from(word, sizeof(uint64_t)) == 0);
         tries++)
        word = data + sizeof(uint64_t) *
                          (size_t)g_rand_int_range(random, 0, (gint32)(size / sizeof(uint64_t)));
    return word;
}

/* Most of a core is zeros, and most changes move every segment. So three times in four this changes
 * only a word that is in use: to another such word, which makes cycles, or by a little. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    if (seed % 4 == 0 || size < sizeof(uint64_t))
        return LLVMFuzzerMutate(data, size, most);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    uint8_t *word = word_in_use(data, size, random);
    if (seed % 4 == 1)
        memmove(word, word_in_use(data, size, random), sizeof(uint64_t));
    else
        LLVMFuzzerMutate(word, sizeof(uint64_t), sizeof(uint64_t));
    return size;
}

static void write_all(const struct heap_capture *capture, bool walked)
{
    struct writer *writer = writer_new(open("/dev/null", O_WRONLY | O_CLOEXEC), 1, "");
    struct trace_process image = {.pid = 1,
                                  .pointer_bytes = memory_pointer_bytes(capture->memory),
                                  .page_bytes = (uint32_t)page_bytes(),
                                  .command = "",
                                  .sample_rate = 1};
    writer_put(writer, &(struct trace_record){.tag = TRACE_PROCESS, .image = image});
    if (walked)
        heap_walk_write(capture->walk, writer);
    snapshot_write(&capture->snapshot, writer, NULL, TRACE_SNAPSHOT_END, NULL);
    if (walked) {
        /* Paths in the input must not lead to this machine's files. */
        for (size_t i = 0; i < capture->snapshot.map->count; i++)
            capture->snapshot.map->regions[i].path = "";
        block_classes_write(capture, 1, writer);
        heap_capture_scan(capture,
                          core_find_unlisted(capture->snapshot.map, capture->memory,
                                             capture->snapshot.stacks) != 0,
                          writer, 1);
    }
    writer_finish(writer, "inspect");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("core", MFD_CLOEXEC);
    g_assert_cmpint(write(fd, data, size), ==, size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(Core) core = core_open(path, NULL);
    close(fd);
    if (core == NULL)
        return 0;
    struct heap_capture capture = {.allocator = "", .searches = true};
    heap_capture_take_core(&capture, core);
    write_all(&capture, heap_capture_walk(&capture, NULL));
    heap_capture_clear(&capture);
    return 0;
}
