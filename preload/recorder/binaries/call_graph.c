#include "preload/recorder/binaries/call_graph.h"

#include <gelf.h>

#include "preload/wire/arch/instructions.h"

enum { MAX_FUNCTION_BYTES = 256 << 10 };

struct segment {
    uint64_t address, size;
    const uint8_t *bytes;
};

struct call_graph {
    GArray *segments;    /* those with code */
    GArray *starts;      /* uint64_t, lowest first */
    GHashTable *callees; /* of each decoded function */
    GHashTable *targets; /* of all their branches */
};

/* Linkers write the table in one form only: pairs of 32-bit offsets from its header. */
static void add_unwound_functions(GArray *starts, struct segment index)
{
    static const uint8_t usual_encodings[] = {1, 0x1b, 0x03, 0x3b};
    enum { HEADER_BYTES = 12, ROW_BYTES = 8 };
    if (index.size < HEADER_BYTES ||
        memcmp(index.bytes, usual_encodings, sizeof usual_encodings) != 0)
        return;
    uint32_t count;
    memcpy(&count, index.bytes + HEADER_BYTES - sizeof count, sizeof count);
    for (size_t i = 0; i < MIN(count, (index.size - HEADER_BYTES) / ROW_BYTES); i++) {
        int32_t offset;
        memcpy(&offset, index.bytes + HEADER_BYTES + i * ROW_BYTES, sizeof offset);
        g_array_append_vals(starts, &(uint64_t){index.address + (uint64_t)(int64_t)offset}, 1);
    }
}

static int compare_addresses(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

CallGraph *call_graph_new(Elf *elf, const struct functions *symbols)
{
    CallGraph *graph = g_new(CallGraph, 1);
    *graph = (CallGraph){g_array_new(FALSE, FALSE, sizeof(struct segment)),
                         g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                         g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
                         g_hash_table_new(NULL, NULL)};
    size_t file_bytes = 0, count;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &file_bytes);
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header) != NULL; i++) {
        if (header.p_offset > file_bytes || header.p_filesz > file_bytes - header.p_offset)
            continue;
        struct segment segment = {header.p_vaddr, header.p_filesz, file + header.p_offset};
        if (header.p_type == PT_LOAD && (header.p_flags & PF_X))
            g_array_append_val(graph->segments, segment);
        else if (header.p_type == PT_GNU_EH_FRAME)
            add_unwound_functions(graph->starts, segment);
    }
    const struct function *named = functions_all(symbols, &count);
    for (size_t i = 0; i < count; i++)
        g_array_append_val(graph->starts, named[i].start);
    g_array_sort(graph->starts, compare_addresses);
    return graph;
}

void call_graph_free(CallGraph *graph)
{
    g_array_unref(graph->segments);
    g_array_unref(graph->starts);
    g_hash_table_unref(graph->callees);
    g_hash_table_unref(graph->targets);
    g_free(graph);
}

/* How many functions start at or below the address. */
static size_t count_up_to(const CallGraph *graph, uint64_t address)
{
    size_t low = 0, high = graph->starts->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(graph->starts, uint64_t, middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const uint8_t *call_graph_code(const CallGraph *graph, uint64_t address, size_t *size)
{
    size_t next = count_up_to(graph, address);
    for (size_t i = 0; i < graph->segments->len; i++) {
        const struct segment *segment = &g_array_index(graph->segments, struct segment, i);
        uint64_t offset = address - segment->address;
        if (offset >= segment->size)
            continue;
        *size = MIN(segment->size - offset, MAX_FUNCTION_BYTES);
        if (next < graph->starts->len)
            *size = MIN(*size, g_array_index(graph->starts, uint64_t, next) - address);
        return segment->bytes + offset;
    }
    *size = 0;
    return NULL;
}

static uint64_t function_at(const CallGraph *graph, uint64_t address)
{
    size_t count = count_up_to(graph, address);
    return count > 0 ? g_array_index(graph->starts, uint64_t, count - 1) : 0;
}

static void add_branch(CallGraph *graph, uint64_t function, uint64_t target, GArray *callees)
{
    uint64_t callee = function_at(graph, target);
    g_hash_table_add(graph->targets, GSIZE_TO_POINTER(target));
    if (callee != function && callee != 0)
        g_array_append_val(callees, callee);
}

const GArray *call_graph_callees(CallGraph *graph, uint64_t function)
{
    GArray *callees = g_hash_table_lookup(graph->callees, GSIZE_TO_POINTER(function));
    if (callees != NULL)
        return callees;
    callees = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_hash_table_insert(graph->callees, GSIZE_TO_POINTER(function), callees);
    size_t size;
    const uint8_t *code = call_graph_code(graph, function, &size);
    for (size_t at = 0; at < size;) {
        struct instruction instruction = cpu_decode(code + at, size - at, function + at);
        if (instruction.target != 0)
            add_branch(graph, function, instruction.target, callees);
        at += MAX(instruction.bytes, 1);
    }
    return callees;
}

static bool calls(CallGraph *graph, uint64_t caller, uint64_t callee)
{
    const GArray *callees = call_graph_callees(graph, caller);
    for (size_t i = 0; i < callees->len; i++)
        if (g_array_index(callees, uint64_t, i) == callee)
            return true;
    return false;
}

GArray *call_graph_callers(CallGraph *graph, uint64_t function)
{
    GArray *callers = g_array_new(FALSE, FALSE, sizeof function);
    for (size_t i = 0; i < graph->segments->len; i++) {
        struct segment code = g_array_index(graph->segments, struct segment, i);
        for (size_t at = 0; at < code.size; at++) {
            at += cpu_find_branch(code.bytes + at, code.size - at, code.address + at, function);
            uint64_t caller = at < code.size ? function_at(graph, code.address + at) : 0;
            if (caller != 0 && calls(graph, caller, function))
                g_array_append_val(callers, caller);
        }
    }
    return callers;
}

bool call_graph_branches_into(const CallGraph *graph, uint64_t start, uint64_t end)
{
    for (uint64_t address = start + 1; address < end; address++)
        if (g_hash_table_contains(graph->targets, GSIZE_TO_POINTER(address)))
            return true;
    return false;
}
