#include "common/trace/codecs.h"

#include <elf.h>

#include "common/trace/cgroup_codec.h"
#include "common/trace/checkpoint_codec.h"
#include "common/trace/malloc_state.h"
#include "common/trace/scan_codec.h"

enum { MIN_PAGE_BYTES = 4096, MAX_PAGE_BYTES = 1 << 20 };

void codec_state_init(struct codec_state *state, uint32_t version)
{
    *state = (struct codec_state){.version = version};
    state->page_bytes = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint32_t)), 1);
    state->rows = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (size_t i = 0; i < G_N_ELEMENTS(state->texts); i++)
        state->texts[i] = g_string_new(NULL);
}

void codec_state_clear(struct codec_state *state)
{
    g_array_unref(state->page_bytes);
    g_array_unref(state->rows);
    for (size_t i = 0; i < G_N_ELEMENTS(state->texts); i++)
        g_string_free(state->texts[i], TRUE);
}

uint32_t require_process(struct fields *fields, const struct codec_state *state, uint32_t process)
{
    uint32_t page_bytes = g_array_index(state->page_bytes, uint32_t, process);
    fields_require(fields, page_bytes != 0, "a record belongs to no running process");
    return page_bytes;
}

static void put_process(GByteArray *out, const struct trace_record *record)
{
    const struct trace_process *image = &record->image;
    PUT_NUMBERS(out, image->pid, image->parent, image->fork, image->flags, image->pointer_bytes,
                image->page_bytes);
    put_bytes(out, image->command, image->command_bytes);
    put_text(out, image->executable);
    put_text(out, image->allocator);
    put_text(out, image->allocator_path);
    put_text(out, image->allocator_settings);
    PUT_NUMBERS(out, image->windows.floor, image->windows.mmap_base, image->windows.fallback_base,
                image->windows.top, image->machine, image->coverage, image->sample_rate);
    if (image->sample_rate > 1)
        PUT_NUMBERS(out, image->sample_salt);
}

static void take_process(struct fields *fields, struct trace_record *record,
                         struct codec_state *state)
{
    struct trace_process *image = &record->image;
    image->pid = take_u32(fields);
    image->parent = take_id(fields, state->page_bytes->len - 1);
    image->fork = take_id(fields, state->forks);
    image->flags = take_u32(fields);
    image->pointer_bytes = take_u32(fields);
    image->page_bytes = take_at_most(fields, MAX_PAGE_BYTES);
    struct fields again = *fields;
    image->arguments = take_text(&again, state->texts[5], ARGUMENT_SEPARATOR);
    image->command = take_text(fields, state->texts[0], ' ');
    image->executable = take_text(fields, state->texts[1], '?');
    image->allocator = take_text(fields, state->texts[2], '?');
    image->allocator_path = take_text(fields, state->texts[3], '?');
    image->allocator_settings = take_text(fields, state->texts[4], '\n');
    image->windows.floor = take_extent(fields);
    image->windows.mmap_base = take_extent(fields);
    image->windows.fallback_base = take_extent(fields);
    image->windows.top = take_extent(fields);
    if (state->version == 1) {
        image->machine = image->pointer_bytes == 4 ? EM_386 : EM_X86_64;
        image->coverage = trace_coverage_from_flags(image->flags);
        image->sample_rate = 1;
    } else {
        image->machine = take_u32(fields);
        image->coverage = take_at_most(fields, TRACE_COVERAGE_NONE);
        image->sample_rate = take_at_most(fields, SAMPLING_MAX_RATE);
        image->sample_salt = image->sample_rate > 1 ? take_number(fields) : 0;
        fields_require(fields, image->sample_rate > 0, "a sample rate is impossible");
    }

    uint32_t page = image->page_bytes;
    fields_require(fields, page >= MIN_PAGE_BYTES && (page & (page - 1)) == 0,
                   "a page size is impossible");
    fields_require(fields, image->pointer_bytes == 4 || image->pointer_bytes == 8,
                   "a pointer size is impossible");
    fields_require(fields, state->running < TRACE_MAX_RUNNING_PROCESSES,
                   "it has too many processes at once");
    if (!fields_require(fields, state->page_bytes->len <= TRACE_MAX_PROCESSES,
                        "it has too many processes"))
        return;
    record->id = record->process = state->page_bytes->len;
    record->thread = image->pid;
    state->running++;
    g_array_append_val(state->page_bytes, page);
}

static void take_fork(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    if (fields_require(fields, state->forks < TRACE_MAX_PROCESSES, "it has too many forks"))
        record->id = ++state->forks;
}

static void put_process_end(GByteArray *out, const struct trace_record *record)
{
    const struct trace_process_end *end = &record->process_end;
    PUT_NUMBERS(out, end->ended_by, end->exit_status + 1, end->complete);
}

static void take_process_end(struct fields *fields, struct trace_record *record,
                             struct codec_state *state)
{
    record->process_end.ended_by = take_at_most(fields, TRACE_ENDED_RUNNING);
    record->process_end.exit_status = take_optional(fields);
    record->process_end.complete = take_at_most(fields, 1);
    if (fields->fault != NULL)
        return;
    g_array_index(state->page_bytes, uint32_t, record->process) = 0;
    state->running--;
}

static void put_mapping(GByteArray *out, const struct trace_record *record)
{
    const struct trace_mapping *call = &record->mapping;
    PUT_NUMBERS(out, call->stack, call->origin, call->address, call->size);
    if (record->tag == TRACE_MMAP)
        PUT_NUMBERS(out, call->prot, call->flags);
    else if (record->tag == TRACE_MPROTECT)
        PUT_NUMBERS(out, call->prot);
    else if (record->tag == TRACE_MADVISE)
        PUT_NUMBERS(out, call->advice);
    else if (record->tag == TRACE_MREMAP)
        PUT_NUMBERS(out, call->new_address, call->new_size, call->flags);
}

static void take_mapping(struct fields *fields, struct trace_record *record,
                         struct codec_state *state)
{
    enum trace_tag tag = record->tag;
    struct trace_mapping *call = &record->mapping;
    *call = (struct trace_mapping){.stack = take_id(fields, state->last_stack)};
    call->origin = take_at_most(fields, TRACE_ORIGIN_PYMALLOC);
    call->address = take_extent(fields);
    call->size = take_at_most(fields, TRACE_ADDRESS_LIMIT - (tag == TRACE_BRK ? 0 : call->address));
    if (tag == TRACE_MMAP || tag == TRACE_MPROTECT)
        call->prot = take_u32(fields);
    if (tag == TRACE_MADVISE)
        call->advice = take_u32(fields);
    if (tag == TRACE_MREMAP) {
        call->new_address = take_extent(fields);
        call->new_size = take_at_most(fields, TRACE_ADDRESS_LIMIT - call->new_address);
    }
    if (tag == TRACE_MMAP || tag == TRACE_MREMAP)
        call->flags = take_u32(fields);
}

static void put_failure(GByteArray *out, const struct trace_record *record)
{
    const struct trace_failure *failure = &record->failure;
    PUT_NUMBERS(out, failure->stack, failure->call, failure->size, failure->error, failure->prot,
                failure->flags, failure->address_limit + 1, failure->data_limit + 1,
                failure->lock_limit + 1);
}

static void take_failure(struct fields *fields, struct trace_record *record,
                         struct codec_state *state)
{
    struct trace_failure *failure = &record->failure;
    failure->stack = take_id(fields, state->last_stack);
    failure->call = take_at_most(fields, TRACE_FAILED_THREAD);
    failure->size = take_number(fields);
    failure->error = take_u32(fields);
    /* These two are whatever the program passed, perhaps negative. */
    failure->prot = (uint32_t)take_number(fields);
    failure->flags = (uint32_t)take_number(fields);
    failure->address_limit = take_optional(fields);
    failure->data_limit = take_optional(fields);
    failure->lock_limit = take_optional(fields);
}

static void put_sample(GByteArray *out, const struct trace_record *record)
{
    const struct trace_sample *sample = &record->sample;
    PUT_NUMBERS(out, sample->virtual_bytes, sample->private_bytes, sample->resident_bytes,
                record->missed_peak_bytes);
}

static void take_sample(struct fields *fields, struct trace_record *record,
                        struct codec_state *state G_GNUC_UNUSED)
{
    record->sample.virtual_bytes = take_extent(fields);
    record->sample.private_bytes = take_extent(fields);
    record->sample.resident_bytes = take_extent(fields);
    record->missed_peak_bytes = take_extent(fields);
}

static void put_pool(GByteArray *out, const struct trace_record *record)
{
    const struct trace_pool *pool = &record->pool;
    PUT_NUMBERS(out, pool->stack, pool->action, pool->pool, pool->address, pool->size);
    put_text(out, pool->name);
}

static void take_pool(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    struct trace_pool *pool = &record->pool;
    pool->stack = take_id(fields, state->last_stack);
    pool->action = take_u32(fields);
    pool->pool = take_number(fields);
    pool->address = take_number(fields);
    pool->size = take_number(fields);
    pool->name = take_text(fields, state->texts[0], '?');
}

static void put_thread(GByteArray *out, const struct trace_record *record)
{
    const struct trace_thread *life = &record->life;
    PUT_NUMBERS(out, life->action, life->stack, life->handle, life->token, life->flags);
    put_text(out, life->name);
}

static void take_thread(struct fields *fields, struct trace_record *record,
                        struct codec_state *state)
{
    struct trace_thread *life = &record->life;
    life->action = take_u32(fields);
    life->stack = take_id(fields, state->last_stack);
    life->handle = take_extent(fields);
    life->token = take_number(fields);
    life->flags = take_u32(fields);
    life->name = take_text(fields, state->texts[0], '?');
}

static void put_draw(GByteArray *out, const struct trace_record *record)
{
    PUT_NUMBERS(out, record->draw.stack, record->draw.size, record->draw.weight);
}

static void take_draw(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    record->draw.stack = take_id(fields, state->last_stack);
    record->draw.size = take_u32(fields);
    record->draw.weight = take_at_most(fields, SAMPLING_MAX_DRAW_WEIGHT);
}

static void put_title(GByteArray *out, const struct trace_record *record)
{
    put_text(out, record->title.title);
    put_text(out, record->title.name);
}

static void take_title(struct fields *fields, struct trace_record *record,
                       struct codec_state *state)
{
    record->title.title = take_text(fields, state->texts[0], ' ');
    record->title.name = take_text(fields, state->texts[1], '?');
}

static void put_tree_sample(GByteArray *out, const struct trace_record *record)
{
    const struct trace_tree_sample *tree = &record->tree;
    PUT_NUMBERS(out, tree->processes, tree->pss_bytes + 1, tree->tracer_pss_bytes + 1);
    if (tree->is_folded)
        PUT_NUMBERS(out, 1, tree->live_bytes + 1);
}

static void take_tree_sample(struct fields *fields, struct trace_record *record,
                             struct codec_state *state G_GNUC_UNUSED)
{
    record->tree.processes = take_u32(fields);
    record->tree.pss_bytes = take_optional(fields);
    record->tree.tracer_pss_bytes = take_optional(fields);
    record->tree.is_folded = take_at_most(fields, 1);
    record->tree.live_bytes = take_optional(fields);
}

static void put_locked(GByteArray *out, const struct trace_record *record)
{
    const struct trace_locked *range = &record->locked;
    PUT_NUMBERS(out, range->address, range->size, range->contents, range->stack,
                range->by_mlockall);
}

static void take_locked(struct fields *fields, struct trace_record *record,
                        struct codec_state *state)
{
    struct trace_locked *range = &record->locked;
    range->address = take_extent(fields);
    range->size = take_at_most(fields, TRACE_ADDRESS_LIMIT - range->address);
    range->contents = take_at_most(fields, TRACE_CONTENTS_BLANK);
    range->stack = take_id(fields, state->last_stack);
    range->by_mlockall = take_at_most(fields, 1);
}

static void put_blank(GByteArray *out, const struct trace_record *record)
{
    PUT_NUMBERS(out, record->blank.address, record->blank.weight_bytes);
}

static void take_blank(struct fields *fields, struct trace_record *record,
                       struct codec_state *state G_GNUC_UNUSED)
{
    record->blank.address = take_extent(fields);
    record->blank.weight_bytes = take_extent(fields);
}

static void put_busy(GByteArray *out, const struct trace_record *record)
{
    PUT_NUMBERS(out, record->busy_ns);
}

static void take_busy(struct fields *fields, struct trace_record *record,
                      struct codec_state *state G_GNUC_UNUSED)
{
    record->busy_ns = take_at_most(fields, INT64_MAX);
}

static void put_memory_files(GByteArray *out, const struct trace_record *record)
{
    const struct trace_memory_files *files = &record->files;
    PUT_NUMBERS(out, files->stack, files->kind, files->count, files->bytes, files->unused_bytes);
    put_text(out, files->path);
}

static void take_memory_files(struct fields *fields, struct trace_record *record,
                              struct codec_state *state)
{
    struct trace_memory_files *files = &record->files;
    files->stack = take_id(fields, state->last_stack);
    files->kind = take_at_most(fields, TRACE_SYSTEM_V_SEGMENT);
    files->count = take_u32(fields);
    files->bytes = take_extent(fields);
    files->unused_bytes = take_at_most(fields, files->bytes);
    files->path = take_text(fields, state->texts[0], '?');
}

static void put_note(GByteArray *out, const struct trace_record *record)
{
    PUT_NUMBERS(out, record->note.process, record->note.kind);
    put_text(out, record->note.text);
}

static void take_note(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    record->note.process = take_id(fields, state->page_bytes->len - 1);
    record->note.kind = take_u32(fields);
    record->note.text = take_text(fields, state->texts[0], '?');
}

static void put_end(GByteArray *out, const struct trace_record *record)
{
    put_text(out, record->end_reason);
}

static void take_end(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    record->end_reason = take_text(fields, state->texts[0], '?');
}

/* A record without fields needs neither function. */
static const struct codec {
    enum { NO_CODEC, OF_TRACE, OF_PROCESS } scope;
    void (*put)(GByteArray *out, const struct trace_record *record);
    void (*take)(struct fields *fields, struct trace_record *record, struct codec_state *state);
} codecs[UINT8_MAX + 1] = {
    [TRACE_PROCESS] = {OF_TRACE, put_process, take_process},
    [TRACE_FORK] = {OF_PROCESS, NULL, take_fork},
    [TRACE_PROCESS_END] = {OF_PROCESS, put_process_end, take_process_end},
    [TRACE_THREAD_END] = {OF_PROCESS, NULL, NULL},
    [TRACE_MMAP... TRACE_BRK] = {OF_PROCESS, put_mapping, take_mapping},
    [TRACE_FAILURE] = {OF_PROCESS, put_failure, take_failure},
    [TRACE_SAMPLE] = {OF_PROCESS, put_sample, take_sample},
    [TRACE_POOL] = {OF_PROCESS, put_pool, take_pool},
    [TRACE_POINTER_SCAN] = {OF_TRACE, put_scan, take_scan},
    [TRACE_BLOCK_CLASS] = {OF_PROCESS, put_block_class, take_block_class},
    [TRACE_THREAD_INFO] = {OF_PROCESS, put_thread, take_thread},
    [TRACE_DRAW] = {OF_PROCESS, put_draw, take_draw},
    [TRACE_TITLE] = {OF_PROCESS, put_title, take_title},
    [TRACE_LOCKED] = {OF_PROCESS, put_locked, take_locked},
    [TRACE_MEMORY_FILES] = {OF_PROCESS, put_memory_files, take_memory_files},
    [TRACE_BLANK_PAGE] = {OF_PROCESS, put_blank, take_blank},
    [TRACE_BUSY] = {OF_PROCESS, put_busy, take_busy},
    [TRACE_TREE_SAMPLE] = {OF_TRACE, put_tree_sample, take_tree_sample},
    [TRACE_CGROUP_SAMPLE] = {OF_TRACE, put_cgroup_sample, take_cgroup_sample},
    [TRACE_CGROUP_HOLDER] = {OF_TRACE, put_cgroup_holder, take_cgroup_holder},
    [TRACE_OOM_KILL] = {OF_TRACE, put_oom_kill, take_oom_kill},
    [TRACE_NOTE] = {OF_TRACE, put_note, take_note},
    [TRACE_CHECKPOINT] = {OF_TRACE, put_checkpoint, take_checkpoint},
    [TRACE_END] = {OF_TRACE, put_end, take_end},
};

void codec_put(GByteArray *out, const struct trace_record *record)
{
    if (codecs[record->tag].put != NULL)
        codecs[record->tag].put(out, record);
}

bool codec_take(struct fields *fields, struct trace_record *record, struct codec_state *state)
{
    const struct codec *codec = &codecs[record->tag];
    if (codec->scope == NO_CODEC) {
        fields_require(fields, record->tag >= TRACE_FIRST_OPTIONAL,
                       "a record is of an unknown kind");
        return false;
    }
    if (codec->scope == OF_PROCESS && require_process(fields, state, record->process) == 0)
        return false;
    if (codec->take != NULL)
        codec->take(fields, record, state);
    return fields->fault == NULL;
}
