/* What the writer writes, the reader reads; and past a limit the trace stays whole. */
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/trace/reader.h"
#include "common/trace/writer.h"

enum { PAGE = 4096, PID = 77, THREAD = 78 };

struct fixture {
    int fd;
    struct writer *writer;
    struct trace_file *file;
    struct trace_reader *reader;
};

#define PUT(...) writer_put(f->writer, &(struct trace_record){__VA_ARGS__})

static const struct trace_process PROCESS = {
    .pid = PID,
    .pointer_bytes = 8,
    .page_bytes = PAGE,
    .command = "ls\0-l",
    .command_bytes = 5,
    .allocator = "glibc",
    .windows = {1, 2, 3, 4},
    .machine = EM_AARCH64,
    .coverage = TRACE_COVERAGE_SAMPLED,
    .sample_rate = 64,
};

static void set_up(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    f->fd = memfd_create("trace", 0);
    f->writer = writer_new(dup(f->fd), PID, "");
    g_assert_cmpuint(PUT(.tag = TRACE_PROCESS, .image = PROCESS), ==, 1);
}

/* The next record with this tag. The first call finishes the trace. */
static const struct trace_record *next(struct fixture *f, enum trace_tag tag)
{
    if (f->writer != NULL) {
        g_assert_cmpint(writer_finish(g_steal_pointer(&f->writer), "exit"), ==, 0);
        g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", f->fd);
        f->file = trace_file_open(path, NULL);
        f->reader = trace_reader_new(f->file);
    }
    for (const struct trace_record *record; (record = trace_reader_next(f->reader)) != NULL;)
        if (record->tag == tag)
            return record;
    return NULL;
}

/* Every test ends with a whole trace, and no note that it has not read. */
static void tear_down(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    g_assert_null(next(f, TRACE_NOTE));
    g_assert_cmpstr(trace_reader_damage(f->reader), ==, NULL);
    trace_reader_free(f->reader);
    trace_file_close(f->file);
    close(f->fd);
}

static void expect_note(struct fixture *f, const char *words)
{
    g_assert_nonnull(strstr(next(f, TRACE_NOTE)->note.text, words));
}

static void test_records(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    PUT(.tag = TRACE_MREMAP, .thread = THREAD, .time_ns = 5000,
        .mapping = {.address = PAGE, .size = 1, .new_address = 2, .new_size = 3, .flags = 4});
    PUT(.tag = TRACE_FAILURE,
        .failure = {.size = UINT64_MAX, .address_limit = UNKNOWN, .data_limit = 9});
    PUT(.tag = TRACE_POOL, .pool = {.pool = 1, .address = 2, .size = 3, .name = "pool"});
    PUT(.tag = TRACE_PROCESS_END, .process_end = {TRACE_ENDED_SIGNAL, 137, true});

    const struct trace_process *image = &next(f, TRACE_PROCESS)->image;
    g_assert_cmpstr(image->command, ==, "ls -l");
    g_assert_cmpstr(image->allocator, ==, "glibc");
    g_assert_cmpmem(&image->windows, sizeof image->windows, &PROCESS.windows,
                    sizeof PROCESS.windows);
    g_assert_true(image->machine == EM_AARCH64 && image->coverage == TRACE_COVERAGE_SAMPLED &&
                  image->sample_rate == 64);
    const struct trace_record *r = next(f, TRACE_MREMAP);
    g_assert_true(r->process == 1 && r->thread == THREAD && r->time_ns == 5000);
    g_assert_true(r->mapping.address == PAGE && r->mapping.size == 1 &&
                  r->mapping.new_address == 2 && r->mapping.new_size == 3 && r->mapping.flags == 4);
    r = next(f, TRACE_FAILURE);
    g_assert_true(r->failure.size == UINT64_MAX && r->failure.address_limit == UNKNOWN &&
                  r->failure.data_limit == 9);
    r = next(f, TRACE_POOL);
    g_assert_true(r->pool.pool == 1 && r->pool.address == 2 && r->pool.size == 3);
    g_assert_cmpstr(r->pool.name, ==, "pool");
    r = next(f, TRACE_PROCESS_END);
    g_assert_true(r->process_end.ended_by == TRACE_ENDED_SIGNAL &&
                  r->process_end.exit_status == 137 && r->process_end.complete);
}

static void test_blocks_across_chunks(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    enum { COUNT = 200000 };
    for (uint64_t i = 0; i < COUNT; i++) {
        writer_set_time(f->writer, i / 100 * 1000);
        writer_select(f->writer, 1, THREAD + i / 7);
        writer_heap(f->writer,
                    &(struct trace_heap_event){.tag = TRACE_MALLOC, .address = i * i, .size = i},
                    true);
    }
    g_assert_cmpuint(f->writer->chunks, >, 2);
    uint64_t i = 0;
    for (const struct trace_record *r; (r = next(f, TRACE_MALLOC)) != NULL;) {
        for (const struct trace_heap_event *e = r->heap.events; e < r->heap.events + r->heap.count;
             e++, i++)
            g_assert_true(e->address == i * i && e->size == i && e->time_ns == i / 100 * 1000 &&
                          r->thread == THREAD + i / 7);
    }
    g_assert_cmpuint(i, ==, COUNT);
}

static void test_snapshot_across_chunks(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    enum { RUNS = 300000 };
    g_autofree struct page_run *runs = g_new(struct page_run, RUNS);
    for (uint64_t i = 0; i < RUNS; i++)
        runs[i] = (struct page_run){(2 * i + 2) * PAGE, (2 * i + 3) * PAGE};
    struct trace_region regions[] = {
        {.end = PAGE, .flags = TRACE_REGION_TRACER, .path = "", .usage.resident = PAGE},
        {.start = PAGE,
         .end = runs[RUNS - 1].end,
         .path = "[heap]",
         .usage = {7, 6, 5, 4, 3, 2, 1}},
    };
    PUT(.tag = TRACE_SNAPSHOT, .snapshot = {.label = "mark",
                                            .kernel.resident_bytes = PAGE + 7,
                                            .limits.committed = 8,
                                            .regions = regions,
                                            .region_count = 2,
                                            .runs = runs,
                                            .run_count = RUNS});

    const struct trace_snapshot *read = &next(f, TRACE_SNAPSHOT)->snapshot;
    g_assert_cmpstr(read->label, ==, "mark");
    g_assert_true(read->region_count == 2 && read->limits.committed == 8);
    g_assert_cmpstr(read->regions[1].path, ==, "[heap]");
    g_assert_cmpmem(&read->regions[1].usage, sizeof regions->usage, &regions[1].usage,
                    sizeof regions->usage);
    g_assert_cmpmem(read->runs, read->run_count * sizeof *runs, runs, RUNS * sizeof *runs);
    g_assert_cmpuint(g_array_index(f->file->index, struct trace_index_entry, 0).resident_bytes, ==,
                     7);
}

static void test_impossible_record(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    g_assert_false(PUT(.tag = TRACE_MUNMAP, .mapping = {.address = PAGE, .size = UINT64_MAX}));
    g_assert_false(PUT(.tag = TRACE_MUNMAP, .mapping.stack = 1));
    g_assert_null(next(f, TRACE_MUNMAP));
}

static void test_stack_limit(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    uint32_t node, last = 0;
    uint64_t frame = writer_frame(f->writer, 0, 1, 0);
    for (uint32_t stack; (stack = writer_stack(f->writer, 0, &frame, last == 0, &node)) != 0;)
        last = stack;
    g_assert_cmpuint(last, ==, TRACE_MAX_STACKS);
    g_assert_cmpuint(writer_stack(f->writer, 0, &frame, 1, &node), ==, 0);
    writer_heap(f->writer, &(struct trace_heap_event){.tag = TRACE_MALLOC, .stack = last}, true);
    expect_note(f, "call stacks");
    g_assert_cmpuint(next(f, TRACE_MALLOC)->heap.events->stack, ==, last);
}

static void test_frame_limit(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    uint32_t node;
    uint64_t frame;
    while ((frame = writer_frame(f->writer, 0, 1, 0)) != 0)
        continue;
    g_assert_cmpuint(writer_stack(f->writer, 0, &frame, 1, &node), ==, 0);
    expect_note(f, "frames");
    g_assert_cmpuint(trace_reader_code(f->reader)->frames->len - 1, ==, TRACE_MAX_FRAMES);
}

static void test_module_limit(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    g_autoptr(GByteArray) long_id = g_byte_array_new_take(g_malloc0(PAGE), PAGE);
    while (writer_module(f->writer, "module", long_id) != 0)
        continue;
    expect_note(f, "modules");
    g_assert_cmpuint(trace_reader_code(f->reader)->modules->len - 1, ==, TRACE_MAX_MODULES);
}

static void test_name_limit(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    g_autofree char *name = g_strnfill(TRACE_MAX_NAME_BYTES / 3, 'x');
    g_assert_cmpuint(writer_symbol(f->writer, name), ==, 1);
    g_assert_cmpuint(writer_symbol(f->writer, name), ==, 2);
    g_assert_cmpuint(writer_symbol(f->writer, name), ==, 0);
    expect_note(f, "names");
}

static void test_process_limit(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    while (PUT(.tag = TRACE_PROCESS, .image = PROCESS) != 0)
        continue;
    g_assert_true(PUT(.tag = TRACE_PROCESS_END));
    g_assert_cmpuint(PUT(.tag = TRACE_PROCESS, .image = PROCESS), ==,
                     TRACE_MAX_RUNNING_PROCESSES + 1);
    expect_note(f, "processes");
}

static void test_region_limit(struct fixture *f, const void *unused G_GNUC_UNUSED)
{
    g_autofree struct trace_region *regions = g_new0(struct trace_region, TRACE_MAX_REGIONS + 1);
    PUT(.tag = TRACE_SNAPSHOT, .snapshot = {.flags = TRACE_SNAPSHOT_HAS_REGIONS,
                                            .regions = regions,
                                            .region_count = TRACE_MAX_REGIONS + 1});
    expect_note(f, "regions");
    g_assert_cmpuint(next(f, TRACE_SNAPSHOT)->snapshot.flags, ==, 0);
}

#define ADD(name) g_test_add("/trace/" #name, struct fixture, NULL, set_up, test_##name, tear_down)

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD(records);
    ADD(blocks_across_chunks);
    ADD(snapshot_across_chunks);
    ADD(impossible_record);
    ADD(stack_limit);
    ADD(frame_limit);
    ADD(module_limit);
    ADD(name_limit);
    ADD(process_limit);
    ADD(region_limit);
    return g_test_run();
}
