/* What is said in a runtime's own terms: garbage, the memory behind its objects, Python's types and
 * holders, and the allocators that its libraries bring. */
#include <string.h>

#include "analyzer/diagnosis/garbage.h"
#include "analyzer/diagnosis/words/telling.h"
#include "analyzer/query/stack.h"

enum { WIDEST_CHAIN = 160, NAMED_TYPES = 3 };

/* To much of the first site's blocks, or of the finding's if it has no site; or NULL. */
static json_t *largest_path(const struct telling *t)
{
    const json_t *site = first_site(t);
    g_autoptr(json_t) row =
        knows(t->e, KNOWN_SCAN)
            ? moment_row(t->moment, SQL("runtimes/largest_path"), field_int(site, "stack_id"))
            : NULL;

    return is_much(field_int(row, "bytes"),
                   site != NULL ? field_int(site, "resident_bytes") : t->bytes)
               ? g_steal_pointer(&row)
               : NULL;
}

bool mention_named_holder(const struct telling *t)
{
    g_autoptr(json_t) row = largest_path(t);
    if (row == NULL)
        return false;
    const char *path = NAME_IN(row, "path", WIDEST_CHAIN);

    if (field_is(row, "kind", "garbage"))
        say(t, "The largest part is `%s`.", path);
    else
        say(t, "`%s` holds %s of it, the largest part as `%s`.",
            NAME_IN(row, "holder", WIDEST_CHAIN), SIZE_IN(row, "bytes"), path);
    return true;
}

void mention_object_types(const struct telling *t)
{
    g_autoptr(json_t) types = moment_rows(t->moment, SQL("runtimes/largest_types"), NAMED_TYPES);
    g_autoptr(GString) list = g_string_new(NULL);
    size_t index;
    json_t *type;

    if (!field_int(t->moment->process, "objects"))
        return;
    json_array_foreach (types, index, type)
        g_string_append_printf(list, "%s%s `%s` (%s)", index > 0 ? ", " : "",
                               COUNT_IN(type, "blocks"), NAME_IN(type, "type", WIDEST_LABEL),
                               SIZE_IN(type, "bytes"));
    if (list->len > 0)
        say(t, "By type, the objects that take most are %s.", list->str);
}

void tell_uncollected(const struct telling *t)
{
    const struct runtime *runtime = t->e->runtime;
    g_autoptr(json_t) stacks = garbage_stacks(t->moment);
    g_autofree char *rows = json_to_text(stacks, JSON_COMPACT);

    say_share(t, "garbage that awaits a collection");
    if (!moment_is_walked(t->moment))
        say(t, "Most is from %s.", name_of(t, blame_top(t, SITES(SQL("runtimes/sites"), rows))));
    if (knows(t->e, KNOWN_SCAN) && runtime->counts_references)
        say(t, "Nothing but reference cycles holds it.");
    else
        say(t, "Such blocks pile up until %s's collector runs, which then frees them.",
            runtime->name);
    mention_named_holder(t);
    remedy(t, NULL, "%s", runtime->garbage_advice);
    remedy(t, REMEDY(.call = runtime->collect_function),
           "After every few pieces of work, call %s. Each collection pauses the program.",
           runtime->collect);
}

bool advise_on_runtime_growth(const struct telling *t)
{
    const struct runtime *runtime = t->e->runtime;
    int64_t stack_id = field_int(first_site(t), "stack_id");
    const struct runtime_memory *memory = runtime_memory_of(t->moment, stack_id);

    if (runtime == NULL || runtime->collect == NULL ||
        !(memory != NULL ? memory->is_collected
                         : site_is_programs(t->moment->life->sites, stack_id)))
        return false;
    g_autoptr(json_t) path = largest_path(t);

    if (path != NULL && !field_is(path, "kind", "garbage"))
        advise(t, "It is no garbage: drop the references when they are done with, or bound the "
                  "container that has them.");
    else
        advise(
            t,
            "Either the program still refers to them, which is a leak unless it is meant to keep "
            "more and more, or they are garbage that %s has yet to collect. To tell, call %s: "
            "what stays is referred to, so drop those references or bound their container.",
            runtime->name, runtime->collect);
    return true;
}

/* A runtime reserves its heap as it starts, which says nothing of the program. */
const json_t *blame_heap_growers(const struct telling *t)
{
    const struct runtime *runtime = t->e->runtime;
    g_autoptr(json_t) reserves = runtime != NULL && runtime->naming_flags != NULL
                                     ? moment_row(t->moment, SQL("runtimes/only_reserves"),
                                                  field_int(first_site(t), "stack_id"))
                                     : NULL;
    g_autoptr(json_t) growers =
        reserves != NULL
            ? sites_ranked(t->moment, SITES(SQL("runtimes/committers"), .number = t->bytes),
                           FINDING_SITES)
            : NULL;

    return json_array_size(growers) > 0 ? blame(t, g_steal_pointer(&growers)) : first_site(t);
}

/* A flag that is in the environment shows only by the names that it gives. */
static const char *missing_flags(const struct telling *t, struct stack stack)
{
    const char *command = field_text(t->moment->process, "command"), *missing = NULL;
    g_auto(GStrv) flags = g_strsplit(t->e->runtime->naming_flags, " ", -1);
    bool has_nameless = false, has_named = false;

    for (size_t i = 0; i < stack.count; i++) {
        if (*stack.frames[i].module == '\0')
            *(is_address(stack.frames[i].function) ? &has_nameless : &has_named) = true;
    }
    for (char **flag = flags; *flag != NULL && has_nameless && !has_named; flag++) {
        if (strstr(command, *flag) == NULL)
            missing = missing != NULL ? KEPT("%s %s", missing, *flag) : KEPT("%s", *flag);
    }
    return missing;
}

void explain_runtime_site(const struct telling *t)
{
    const struct runtime *runtime = t->e->runtime;
    int64_t stack_id = field_int(first_site(t), "stack_id");
    if (runtime == NULL || runtime->naming_flags == NULL || first_site(t) == NULL)
        return;
    const struct runtime_memory *memory = runtime_memory_of(t->moment, stack_id);
    const char *flags = missing_flags(t, life_stack(t->moment->life, stack_id));

    if (memory != NULL)
        say(t, "That memory is %s.", memory->name);
    if (memory != NULL && memory->advice != NULL)
        advise(t, "%s", memory->advice);
    if (flags != NULL)
        remedy(t, NULL, "To see which of your %s that is, start the program with %s.",
               runtime->functions_are, flags);
}

void tell_private_pool(const struct telling *t)
{
    const struct private_pool *pool = &t->e->pool;
    const struct allocator_setting *purge = &allocator_release(pool->allocator, NULL)->purge;
    const json_t *site = blame_by(t, SQL("sites/mapped"));
    bool is_free = t->finding->cause == CAUSE_PRIVATE_DECAY;
    g_autofree char *library = text_shortened(pool->library, WIDEST_LABEL);
    g_autofree char *plain = allocator_assignment(pool->allocator, "", purge->value);
    g_autofree char *setting = g_strconcat(pool->prefix, plain, NULL);

    say_share(t, KEPT("in a %s that %s has inside itself, beside malloc", pool->allocator->name,
                      library));
    say(t, "It grew for %s.", name_of(t, site));
    if (is_free)
        say(t, "The library has since freed the blocks that went with its buffers, so this is free "
               "memory that the allocator keeps.");
    else
        say(t, "Its blocks are not visible, so how much of that is free is unknown.");
    if (!pool->purges_at_once)
        remedy(t, REMEDY(.environment = setting), "Set %s to have freed pages returned at once. %s",
               setting, purge->cost);
    remedy(
        t, NULL,
        "If the library has a call that releases its pool's unused memory, make it after a large "
        "job. Nothing that is done to malloc reaches this memory.");
}
