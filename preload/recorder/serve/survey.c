#include "preload/recorder/serve/survey.h"

#include "preload/recorder/serve/image.h"
#include "preload/recorder/snapshot/blank.h"
#include "preload/recorder/snapshot/memory_files.h"

struct survey {
    struct image *image;
    enum trace_snapshot_kind kind;
    char *title, *name; /* these and the rest are NULL where they were not read */
    GArray *locked, *files, *blank;
    uint64_t busy_ns;
    struct tree_sample *tree;
};

static GHashTable *origins_of(struct survey_notes *notes)
{
    if (notes->origins == NULL)
        notes->origins = memory_file_origins_new();
    return notes->origins;
}

bool survey_note(struct image *image, uint32_t stack, const struct ring_resource *resource)
{
    struct survey_notes *notes = &image->survey_notes;
    if (resource->kind == RING_RESOURCE_FILE)
        memory_file_opened(origins_of(notes), &image->proc, (uint32_t)resource->id, stack);
    else if (resource->kind == RING_RESOURCE_SEGMENT)
        memory_segment_made(origins_of(notes), (uint32_t)resource->id, stack);
    else if (resource->kind == RING_RESOURCE_LOCK)
        lock_calls_add(&notes->locks,
                       (struct lock_call){resource->id, resource->id + resource->size, stack});
    else
        notes->locks.all_stack = stack;
    return resource->kind <= RING_RESOURCE_LOCK_ALL;
}

void survey_notes_clear(struct survey_notes *notes)
{
    g_clear_pointer(&notes->origins, g_hash_table_unref);
}

struct survey *survey_new(struct image *image, enum trace_snapshot_kind kind)
{
    struct survey *survey = g_new(struct survey, 1);
    *survey = (struct survey){.image = image, .kind = kind};
    if (kind == TRACE_SNAPSHOT_MARK || kind == TRACE_SNAPSHOT_END)
        cgroup_watch_catch_up(image->recording, kind == TRACE_SNAPSHOT_MARK);
    if (kind == TRACE_SNAPSHOT_MARK)
        survey->tree = tree_sample_for_mark(image->recording);
    return survey;
}

/* A program that retitles itself pads what is left of its arguments with NULs or spaces. */
static char *read_words(const struct proc *proc, const char *name)
{
    GString *text = read_file_at(proc->folder, name);
    for (size_t i = 0; text != NULL && i < text->len; i++)
        text->str[i] = text->str[i] != '\0' ? text->str[i] : ' ';
    return text != NULL ? g_strchomp(g_string_free(text, FALSE)) : NULL;
}

void survey_read(struct survey *survey, const struct snapshot *snapshot)
{
    const struct image *image = survey->image;
    survey->title = read_words(&image->proc, "cmdline");
    survey->name = read_words(&image->proc, "comm");
    if (survey->tree != NULL)
        tree_sample_read(survey->tree);
    if (survey->kind == TRACE_SNAPSHOT_BASELINE || snapshot->map == NULL)
        return;
    survey->locked = locked_read(&image->proc, snapshot);
    survey->blank = blank_read(&image->proc, snapshot);
    survey->busy_ns = proc_busy_ns(&image->proc);
    survey->files = memory_files_read(&image->proc, image->pid, snapshot->map);
}

static void write_title(struct image *image, struct trace_title title)
{
    guint hash = g_str_hash(title.title) * 31 + g_str_hash(title.name);
    if (hash != image->survey_notes.title_hash)
        writer_put(image->recording->writer,
                   &(struct trace_record){.tag = TRACE_TITLE, .title = title});
    image->survey_notes.title_hash = hash;
}

void survey_write(const struct survey *survey)
{
    struct image *image = survey->image;
    struct writer *writer = image->recording->writer;
    if (survey->title != NULL && survey->name != NULL)
        write_title(image, (struct trace_title){survey->title, survey->name});
    if (survey->tree != NULL)
        tree_sample_write(survey->tree);
    if (survey->locked == NULL)
        return;
    locked_write(survey->locked, &image->survey_notes.locks, writer);
    memory_files_write(survey->files, origins_of(&image->survey_notes), writer);
    for (guint i = 0; i < survey->blank->len; i++)
        writer_put(writer, &(struct trace_record){
                               .tag = TRACE_BLANK_PAGE,
                               .blank = g_array_index(survey->blank, struct trace_blank_page, i)});
    writer_put(writer, &(struct trace_record){.tag = TRACE_BUSY, .busy_ns = survey->busy_ns});
}

void survey_free(struct survey *survey)
{
    g_free(survey->title);
    g_free(survey->name);
    g_clear_pointer(&survey->locked, g_array_unref);
    g_clear_pointer(&survey->blank, g_array_unref);
    g_clear_pointer(&survey->files, g_array_unref);
    g_clear_pointer(&survey->tree, tree_sample_free);
    g_free(survey);
}
