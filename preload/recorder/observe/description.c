#include "preload/recorder/observe/description.h"

#include <elf.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/trace/records.h"
#include "preload/wire/arch/windows_x86.h"

/* Only these: the rest of the environment may hold secrets. */
static bool is_allocator_setting(const char *entry)
{
    static const char *const prefixes[] = {"MALLOC_", "GLIBC_TUNABLES=", "TCMALLOC_", "MIMALLOC_"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(entry, prefixes[i]))
            return true;
    return false;
}

static GString *read_settings(const struct proc *proc)
{
    GString *settings = g_string_new(NULL);
    g_autoptr(GString) all = read_file_at(proc->folder, "environ");
    for (size_t at = 0; all != NULL && at < all->len; at += strlen(all->str + at) + 1) {
        if (!is_allocator_setting(all->str + at))
            continue;
        if (settings->len > 0)
            g_string_append_c(settings, '\0');
        g_string_append(settings, all->str + at);
    }
    return settings;
}

static GString *read_command(const struct proc *proc)
{
    GString *command = read_file_at(proc->folder, "cmdline");
    if (command == NULL)
        return g_string_new(NULL);
    return g_string_truncate(command, command->len - (command->str[command->len - 1] == '\0'));
}

struct description *description_new(const struct proc *proc, const struct join_request *request)
{
    char executable[PATH_MAX];
    ssize_t length = readlinkat(proc->folder, "exe", executable, sizeof executable);
    g_autoptr(Map) map = map_read(proc->maps);
    struct description *description = g_rc_box_new(struct description);
    *description = (struct description){
        .flags = request->flags,
        .pointer_bytes = request->pointer_bytes,
        .command = read_command(proc),
        .settings = read_settings(proc),
        .executable = g_strndup(executable, (gsize)MAX(length, 0)),
        .allocator = g_strndup(request->allocator, sizeof request->allocator),
        .allocator_path = g_strndup(request->path, sizeof request->path),
        .windows = windows_find(proc, map, request->pointer_bytes),
    };
    return description;
}

struct description *description_share(struct description *description)
{
    return g_rc_box_acquire(description);
}

static void clear(void *pointer)
{
    struct description *description = pointer;
    g_string_free(description->command, TRUE);
    g_string_free(description->settings, TRUE);
    g_free(description->executable);
    g_free(description->allocator);
    g_free(description->allocator_path);
}

void description_release(struct description *description)
{
    g_rc_box_release_full(description, clear);
}

uint32_t description_write(const struct description *description, struct writer *writer, pid_t pid,
                           uint32_t parent, uint32_t fork, uint32_t extra_flags)
{
    const struct mmap_windows *windows = &description->windows;
    WRITER_NUMBERS(writer, pid, parent, fork, description->flags | extra_flags,
                   description->pointer_bytes, page_bytes());
    writer_text(writer, description->command->str, description->command->len);
    writer_string(writer, description->executable);
    writer_string(writer, description->allocator);
    writer_string(writer, description->allocator_path);
    writer_text(writer, description->settings->str, description->settings->len);
    WRITER_NUMBERS(writer, windows->floor, windows->mmap_base, windows->fallback_base, windows->top,
                   description->pointer_bytes == 4 ? EM_386 : EM_X86_64,
                   trace_coverage_from_flags(description->flags), 1);
    writer->thread = (uint32_t)pid;
    writer->process = ++writer->process_count;
    writer_end(writer, TRACE_PROCESS);
    return writer->process;
}

void process_end_write(struct writer *writer, uint32_t process, enum trace_ended_by how, int status,
                       bool complete)
{
    writer_select(writer, process, 0);
    WRITER_NUMBERS(writer, how, status + 1, complete);
    writer_end(writer, TRACE_PROCESS_END);
}
