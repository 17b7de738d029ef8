#include "common/model/site_table.h"

void site_table_inherit(struct site_table *table, const struct site_table *parent)
{
    const struct site *site;
    for (uint32_t stack = 0; (site = site_table_next(parent, &stack)) != NULL; stack++) {
        if (site->live_blocks == 0)
            continue;
        struct site *copy = site_table_get(table, stack);
        copy->live_bytes = copy->inherited_bytes = copy->peak_bytes = copy->surviving_bytes =
            site->live_bytes;
        copy->live_blocks = copy->inherited_blocks = site->live_blocks;
        copy->has_objects = site->has_objects;
    }
}

void site_table_clear(struct site_table *table)
{
    for (size_t i = 0; i < table->group_count; i++)
        g_free(table->groups[i]);
    g_free(table->groups);
}

struct site *site_table_add_group(struct site_table *table, size_t group)
{
    if (group >= table->group_count) {
        size_t count = group + group / 2 + 1;
        table->groups = g_renew(struct site *, table->groups, count);
        while (table->group_count < count)
            table->groups[table->group_count++] = NULL;
    }
    return table->groups[group] = g_new0(struct site, SITE_GROUP);
}

const struct site *site_table_next(const struct site_table *table, uint32_t *stack)
{
    while (*stack / SITE_GROUP < table->group_count) {
        const struct site *sites = table->groups[*stack / SITE_GROUP];
        if (sites == NULL) {
            *stack += SITE_GROUP - *stack % SITE_GROUP;
            continue;
        }
        const struct site *site = &sites[*stack % SITE_GROUP];
        if (site->allocations > 0 || site->live_blocks > 0 || site->tag != 0)
            return site;
        ++*stack;
    }
    return NULL;
}
