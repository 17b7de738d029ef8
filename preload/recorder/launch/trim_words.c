#include "preload/recorder/launch/trim_words.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/allocators.h"
#include "common/base/text.h"
#include "common/base/units.h"
#include "common/system/descendants.h"
#include "preload/recorder/binaries/linked_allocator.h"

static const char *call_name(const struct allocator_descriptor *allocator)
{
    return allocator->release_control != NULL ? allocator->release_control
                                              : allocator->release_pages.function;
}

static void print_number(const char *key, bool known, uint64_t number)
{
    if (known)
        printf(",\"%s\":%" PRIu64, key, number);
    else
        printf(",\"%s\":null", key);
}

static void print_json(const struct trim_result *result)
{
    const struct release *release = &result->release;
    printf("{\"pid\":%d,\"allocator\":\"%s\",\"call\":\"%s\"", result->pid,
           release->allocator->name, call_name(release->allocator));
    print_number("predicted_bytes", result->predicted, result->prediction.bytes);
    print_number("returned_bytes", result->called, release->returned_bytes);
    print_number("stopped_ns", true, (uint64_t)release->stopped_ns);
    puts("}");
}

static char *predicted_size(const struct trim_result *result)
{
    if (!result->predicted)
        return g_strdup("an unknown amount");
    return g_strconcat(result->prediction.complete ? "" : "at least ",
                       human_size((int64_t)result->prediction.bytes).text, NULL);
}

static void print_text(const struct trim_result *result)
{
    const struct release *release = &result->release;
    g_autofree char *raw_name = process_name(result->pid);
    g_autofree char *name = text_for_terminal(raw_name != NULL ? raw_name : "ended");
    g_autofree char *predicted = predicted_size(result);
    printf("Process %d (%s): %s's %s ", result->pid, name, release->allocator->name,
           call_name(release->allocator));
    if (!result->called)
        printf("would return %s.", predicted);
    else
        printf("returned %s (predicted: %s). It was stopped for %s.",
               human_size((int64_t)release->returned_bytes).text, predicted,
               human_time(release->stopped_ns).text);
    if (result->predicted && result->prediction.arena_top_bytes >= MIB)
        printf(" It leaves %s that is free at the tops of threads' arenas.",
               human_size((int64_t)result->prediction.arena_top_bytes).text);
    putchar('\n');
}

void trim_print(const struct trim_result *result, bool json)
{
    (json ? print_json : print_text)(result);
    fflush(stdout);
}

static char *other_way(const struct allocator_descriptor *allocator, const struct proc *proc)
{
    const struct linked_summary *linked = &linked_allocator_plan(proc)->summary;
    const char *purge = allocator_release(allocator, NULL)->purge.value;
    if (purge == NULL)
        return g_strdup_printf("The program itself can call %s", allocator->release_pages.advice);
    g_autofree char *setting = linked->outcome != LINKED_NONE
                                   ? linked_allocator_settings(linked)
                                   : allocator_assignment(allocator, NULL, purge);
    return g_strdup_printf("Use the program's own command if it has one, such as Redis's `MEMORY "
                           "PURGE`, or start it with %s",
                           setting);
}

char *trim_refusal(const struct trim_result *result, const struct proc *proc, const GError *cause)
{
    GString *text = g_string_new(NULL);
    const struct allocator_descriptor *allocator = result->release.allocator;
    g_string_printf(text, "cannot trim process %d: %s", result->pid, cause->message);
    if (result->predicted && result->prediction.bytes > 0) {
        g_autofree char *predicted = predicted_size(result);
        g_string_append_printf(text, ". It could return %s", predicted);
    }
    g_autofree char *other = allocator != NULL ? other_way(allocator, proc) : NULL;
    if (other != NULL)
        g_string_append_printf(text, ". %s", other);
    else
        g_string_append_printf(text, ". `fragtrace inspect %d --heap` shows what is free",
                               result->pid);
    return g_string_free(text, FALSE);
}
