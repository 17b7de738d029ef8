#include "common/system/regions.h"

#include <stdlib.h>
#include <string.h>

#include "common/system/proc.h"
#include "schema/control.h"

static bool parse_heading(char *line, struct region *region)
{
    static const char letters[] = "rwxs"; /* in the order of trace_region_flags */
    char *next;
    *region = (struct region){.start = strtoull(line, &next, 16)};
    if (*next != '-')
        return false;
    region->end = strtoull(next + 1, &next, 16);
    if (strnlen(next, 6) < 6)
        return false;
    for (int i = 0; i < 4; i++)
        region->flags |= (uint32_t)(next[1 + i] == letters[i]) << i;
    region->offset = strtoull(next + 5, &next, 16);
    next = *next != '\0' ? strchr(next + 1, ' ') : NULL;
    if (next == NULL)
        return false;
    region->inode = strtoull(next, &next, 10);
    region->path = next + strspn(next, " ");
    if (region->inode != 0)
        region->flags |= TRACE_REGION_FILE;
    if (g_str_has_prefix(region->path, CONTROL_RING_PATH))
        region->flags |= TRACE_REGION_TRACER;
    if (strcmp(region->path, "[stack]") == 0)
        region->flags |= TRACE_REGION_GROWS_DOWN;
    return strcmp(region->path, "[vsyscall]") != 0;
}

static void parse_detail(const char *line, struct region *region)
{
    static const char *const keys[REGION_FIGURES] = {
        "Rss:", "Pss:", "Anonymous:", "Private_Dirty:", "LazyFree:", "AnonHugePages:", "Swap:"};
    for (int i = 0; i < REGION_FIGURES; i++)
        if (line[0] == keys[i][0] && strncmp(line, keys[i], strlen(keys[i])) == 0)
            region->bytes[i] = strtoull(line + strlen(keys[i]), NULL, 10) * 1024;
    if (line[0] == 'V' && strstr(line, " gd") != NULL)
        region->flags |= TRACE_REGION_GROWS_DOWN;
}

/* The file is read in pieces, so a map that is changing can show a range twice. The later line is
 * the newer. */
static struct region *add(GArray *regions, const struct region *region)
{
    if (region->start >= region->end)
        return NULL;
    while (regions->len > 0) {
        struct region *last = &g_array_index(regions, struct region, regions->len - 1);
        if (last->start < region->start) {
            last->end = MIN(last->end, region->start);
            for (int i = 0; i < REGION_FIGURES; i++)
                last->bytes[i] = MIN(last->bytes[i], last->end - last->start);
            break;
        }
        g_array_set_size(regions, regions->len - 1);
    }
    g_array_append_vals(regions, region, 1);
    return &g_array_index(regions, struct region, regions->len - 1);
}

struct map *map_read(int fd)
{
    GString *text = read_descriptor(fd);
    if (text == NULL)
        return NULL;
    GArray *regions = g_array_new(FALSE, FALSE, sizeof(struct region));
    struct region *current = NULL, parsed;
    for (char *line = text->str, *end; (end = strchr(line, '\n')) != NULL; line = end + 1) {
        *end = '\0';
        if (!g_ascii_isupper(line[0]))
            current = parse_heading(line, &parsed) ? add(regions, &parsed) : NULL;
        else if (current != NULL)
            parse_detail(line, current);
    }
    struct map *map = g_new(struct map, 1);
    *map = (struct map){text, regions, (struct region *)(void *)regions->data, regions->len};
    return map;
}

void map_free(struct map *map)
{
    if (map == NULL)
        return;
    g_string_free(map->text, TRUE);
    g_array_unref(map->array);
    g_free(map);
}
