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
    if (region->inode != 0 && !g_str_has_prefix(region->path, "/anon_hugepage"))
        region->flags |= TRACE_REGION_FILE;
    if (g_str_has_prefix(region->path, CONTROL_RING_PATH))
        region->flags |= TRACE_REGION_TRACER;
    if (strcmp(region->path, "[stack]") == 0)
        region->flags |= TRACE_REGION_GROWS_DOWN;
    return strcmp(region->path, "[vsyscall]") != 0;
}

static uint64_t bytes_after(const char *line, const char *key)
{
    bool matches = line[0] == key[0] && strncmp(line, key, strlen(key)) == 0;
    return matches ? strtoull(line + strlen(key), NULL, 10) * 1024 : 0;
}

/* The kernel leaves hugetlb pages out of every other figure. It does not say how many processes
 * share one, so shared ones stay out of the proportional size. */
static void add_hugetlb(struct region *region, uint64_t private_bytes, uint64_t shared_bytes)
{
    region->bytes[REGION_RSS] += private_bytes + shared_bytes;
    region->bytes[REGION_PSS] += private_bytes;
    region->bytes[REGION_PRIVATE_DIRTY] += private_bytes;
    if (!(region->flags & TRACE_REGION_SHARED))
        region->bytes[REGION_ANONYMOUS] = region->bytes[REGION_RSS];
}

static void parse_detail(const char *line, struct region *region)
{
    static const char *const keys[REGION_FIGURES] = {
        "Rss:", "Pss:", "Anonymous:", "Private_Dirty:", "LazyFree:", "AnonHugePages:", "Swap:"};
    for (int i = 0; i < REGION_FIGURES; i++)
        region->bytes[i] += bytes_after(line, keys[i]);
    uint64_t private_bytes = bytes_after(line, "Private_Hugetlb:");
    uint64_t shared_bytes = bytes_after(line, "Shared_Hugetlb:");
    if (private_bytes + shared_bytes > 0)
        add_hugetlb(region, private_bytes, shared_bytes);
    if (line[0] == 'V') {
        region->flags |= strstr(line, " gd") != NULL ? TRACE_REGION_GROWS_DOWN : 0;
        region->flags |= strstr(line, " lo") != NULL ? TRACE_REGION_LOCKED : 0;
        region->flags |= strstr(line, " lf") != NULL ? TRACE_REGION_LOCKED_ON_FAULT : 0;
        region->no_huge_pages = strstr(line, " nh") != NULL;
    }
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

static struct map *parse(GString *text)
{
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

struct map *map_read(int fd)
{
    return parse(read_descriptor(fd));
}

/* Whether the last whole line starts at or above `address`. */
static bool has_reached(const GString *text, uint64_t address)
{
    const char *end = memrchr(text->str, '\n', text->len);
    const char *before = end != NULL ? memrchr(text->str, '\n', (size_t)(end - text->str)) : NULL;
    return before != NULL && strtoull(before + 1, NULL, 16) >= address;
}

struct map *map_read_below(int maps, uint64_t end)
{
    return parse(read_descriptor_until(maps, has_reached, end));
}

static int compare_to_region(const void *key, const void *member)
{
    const struct region *region = member;
    uint64_t address = *(const uint64_t *)key;
    return (address >= region->end) - (address < region->start);
}

const struct region *map_find(const struct map *map, uint64_t address)
{
    return bsearch(&address, map->regions, map->count, sizeof *map->regions, compare_to_region);
}

void map_free(struct map *map)
{
    if (map == NULL)
        return;
    g_string_free(map->text, TRUE);
    g_array_unref(map->array);
    g_free(map);
}
