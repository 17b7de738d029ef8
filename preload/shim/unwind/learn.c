/* libunwind is asked to take one step in a make-believe process. Each register there holds a value
 * that names it, and each word of memory holds a value that names the word, so the registers after
 * the step spell out how they were computed. */
#include "preload/shim/unwind/learn.h"

#include <libunwind.h>

#include "preload/shim/unwind/sandbox.h"
#include "preload/wire/sys.h"

static const unw_regnum_t numbers[UNWIND_REGISTERS] = {CPU_UNWIND_REGISTERS};

enum {
    OTHER_REGISTER = UNWIND_REGISTERS,
    FIRST_LOAD,
    MAX_LOADS = 40,
    NAMES = FIRST_LOAD + MAX_LOADS,
};

/* The header of .eh_frame_hdr as linkers write it: a table of pairs of 32-bit offsets. */
struct frame_index {
    uint8_t version, frames_encoding, count_encoding, table_encoding;
    int32_t frames;
    uint32_t count;
};

enum { ENCODING_UDATA4 = 0x03, ENCODING_PCREL_SDATA4 = 0x1b, ENCODING_DATAREL_SDATA4 = 0x3b };

struct question {
    uintptr_t ip;
    const struct loaded_module *module;
    unw_word_t base;             /* of the make-believe values, away from the module */
    unw_word_t loads[MAX_LOADS]; /* the address behind each value that was loaded */
    unsigned load_count;
    bool has_information;
    struct full_rule *rule;
    enum learn_result result;
};

/* Exported by libunwind for its own ptrace and core-file back ends, but in no header. */
extern int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                              unw_proc_info_t *, int, void *);

static unw_addr_space_t space;

static unw_word_t value_named(const struct question *question, unsigned name)
{
    return question->base + name * CPU_UNWIND_SPAN + CPU_UNWIND_SPAN / 2;
}

/* NAMES if the value is not make-believe. */
static unsigned name_of(const struct question *question, unw_word_t value)
{
    unw_word_t name = (value - question->base) / CPU_UNWIND_SPAN;
    return name < NAMES ? (unsigned)name : NAMES;
}

static int32_t offset_of(const struct question *question, unw_word_t value)
{
    return (int32_t)(value - value_named(question, name_of(question, value)));
}

static int access_memory(unw_addr_space_t unused, unw_word_t address, unw_word_t *value, int write,
                         void *argument)
{
    (void)unused;
    struct question *question = argument;
    uintptr_t start = question->module->extent.start;
    uintptr_t end = page_ceiling(start + question->module->extent.bytes);
    if (write)
        return -UNW_EINVAL;
    if (address >= start && address <= end - sizeof *value) {
        memcpy(value, (const void *)address, sizeof *value);
        return 0;
    }
    /* Anything else is the address of a personality routine, which is of no interest. */
    *value = 0;
    if (name_of(question, address) == NAMES)
        return 0;
    unsigned load = 0;
    while (load < question->load_count && question->loads[load] != address)
        load++;
    if (load == MAX_LOADS)
        return -UNW_EINVAL;
    if (load == question->load_count)
        question->loads[question->load_count++] = address;
    *value = value_named(question, FIRST_LOAD + load);
    return 0;
}

static int access_register(unw_addr_space_t unused, unw_regnum_t number, unw_word_t *value,
                           int write, void *argument)
{
    (void)unused;
    const struct question *question = argument;
    unsigned name = 0;
    while (name < UNWIND_REGISTERS && numbers[name] != number)
        name++;
    /* The first frame is looked up at its very address, so that must lie inside the call. */
    *value = name == UNWIND_IP ? question->ip - 1 : value_named(question, name);
    return write ? -UNW_EINVAL : 0;
}

static int find_procedure(unw_addr_space_t unused, unw_word_t ip, unw_proc_info_t *info,
                          int need_unwind_info, void *argument)
{
    (void)unused;
    struct question *question = argument;
    const struct frame_index *index = question->module->frame_index;
    if (ip != question->ip - 1 || index == NULL || index->version != 1 ||
        index->frames_encoding != ENCODING_PCREL_SDATA4 ||
        index->count_encoding != ENCODING_UDATA4 ||
        index->table_encoding != ENCODING_DATAREL_SDATA4)
        return -UNW_EINVAL;
    unw_dyn_info_t table = {
        .start_ip = question->module->extent.start,
        .end_ip = question->module->extent.start + question->module->extent.bytes,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = (uintptr_t)index,
                  .table_data = (uintptr_t)(index + 1),
                  .table_len = (unw_word_t)index->count * 8 / sizeof(unw_word_t)},
    };
    /* Not UNW_ENOINFO: libunwind would start guessing. */
    if (UNW_OBJ(dwarf_search_unwind_table)(space, ip, &table, info, need_unwind_info, argument) < 0)
        return -UNW_EINVAL;
    question->has_information = true;
    return 0;
}

static void put_unwind_info(unw_addr_space_t unused, unw_proc_info_t *info, void *argument)
{
    (void)unused, (void)info, (void)argument;
}

static int no_dynamic_info(unw_addr_space_t unused, unw_word_t *address, void *argument)
{
    (void)unused, (void)argument;
    *address = 0;
    return -UNW_ENOINFO;
}

static struct location locate(const struct question *question, unw_word_t value,
                              const unw_word_t *cfa)
{
    struct location location = {0};
    unsigned name = name_of(question, value);
    if (name >= FIRST_LOAD && name < FIRST_LOAD + question->load_count &&
        offset_of(question, value) == 0) {
        location.loads = 1;
        value = question->loads[name - FIRST_LOAD];
        name = name_of(question, value);
    }
    if (cfa != NULL && location.loads && name == name_of(question, *cfa)) {
        location.from_cfa = true;
        location.offset = (int32_t)(value - *cfa);
    } else if (name > UNWIND_IP && name < UNWIND_REGISTERS) {
        location.base = (uint8_t)name;
        location.offset = offset_of(question, value);
    } else {
        location = (struct location){.unknown = true};
    }
    return location;
}

static void ask(void *argument)
{
    struct question *question = argument;
    struct full_rule *rule = question->rule;
    unw_cursor_t cursor;
    unw_word_t cfa = 0;
    int stepped = unw_init_remote(&cursor, space, question) == 0 ? unw_step(&cursor) : -1;
    question->result = !question->has_information ? LEARNED_NOTHING
                       : stepped == 0             ? LEARNED_OUTERMOST
                                                  : LEARNED_TOO_HARD;
    if (stepped <= 0 || unw_get_reg(&cursor, numbers[UNWIND_SP], &cfa) != 0)
        return;

    *rule = (struct full_rule){0};
    for (unsigned i = 0; i < UNWIND_REGISTERS; i++) {
        unw_word_t value = 0;
        unw_get_reg(&cursor, numbers[i], &value);
        rule->registers[i] = locate(question, value, i == UNWIND_SP ? NULL : &cfa);
    }
    const struct location *ip = &rule->registers[UNWIND_IP], *sp = &rule->registers[UNWIND_SP];
    /* Only the kernel's signal frame keeps both of these in memory, apart from each other. */
    rule->is_signal_frame = sp->loads && !ip->from_cfa;
    if (!ip->unknown && !sp->unknown)
        question->result = LEARNED;
}

static void create_space(void *unused)
{
    (void)unused;
    unw_accessors_t accessors = {
        .find_proc_info = find_procedure,
        .put_unwind_info = put_unwind_info,
        .get_dyn_info_list_addr = no_dynamic_info,
        .access_mem = access_memory,
        .access_reg = access_register,
    };
    space = unw_create_addr_space(&accessors, 0);
    if (space != NULL)
        unw_set_caching_policy(space, UNW_CACHE_NONE);
}

void learn_prepare(void)
{
    sandbox_libunwind((void *)unw_create_addr_space);
    sandbox_run(create_space, NULL);
}

enum learn_result learn_rule(uintptr_t ip, const struct loaded_module *module,
                             struct full_rule *rule)
{
    struct question question = {
        .ip = ip, .module = module, .base = cpu_unwind_base(ip), .rule = rule};
    int32_t offsets[UNWIND_REGISTERS];
    if (space == NULL)
        return LEARNED_NOTHING;
    if (cpu_signal_frame(ip, module->extent.start, module->extent.start + module->extent.bytes,
                         offsets)) {
        *rule = (struct full_rule){.is_signal_frame = true};
        for (unsigned i = 0; i < UNWIND_REGISTERS; i++)
            rule->registers[i] =
                (struct location){.offset = offsets[i], .base = UNWIND_SP, .loads = 1};
        return LEARNED;
    }
    sandbox_run(ask, &question);
    return question.result;
}
