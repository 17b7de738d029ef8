#include "preload/recorder/snapshot/cgroup_holders.h"

enum { MAX_WRITTEN = 5, TRIFLE_PARTS = 200 };

GHashTable *cgroup_holders_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void cgroup_holders_add(GHashTable *holders, const char *name, pid_t pid, uint64_t bytes)
{
    struct trace_cgroup_holder *holder = g_hash_table_lookup(holders, name);
    if (holder == NULL) {
        holder = g_new0(struct trace_cgroup_holder, 1);
        holder->name = g_strdup(name);
        g_hash_table_insert(holders, (char *)holder->name, holder);
    }
    holder->count++;
    holder->bytes += bytes;
    if (bytes >= holder->largest_bytes) {
        holder->largest_bytes = bytes;
        holder->pid = (uint32_t)pid;
    }
}

static int largest_first(const void *left, const void *right)
{
    const struct trace_cgroup_holder *a = left, *b = right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

void cgroup_holders_write(GHashTable *holders, enum cgroup_figure category, uint64_t charge_bytes,
                          struct writer *writer)
{
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_values(holders), largest_first);
    const GList *next = sorted;
    for (unsigned count = 0; next != NULL && count < MAX_WRITTEN; next = next->next, count++) {
        struct trace_record record = {.tag = TRACE_CGROUP_HOLDER,
                                      .cgroup_holder = *(struct trace_cgroup_holder *)next->data};
        record.cgroup_holder.category = category;
        if (record.cgroup_holder.bytes > charge_bytes / TRIFLE_PARTS)
            writer_put(writer, &record);
    }
}
