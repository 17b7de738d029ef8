/* Runs a function's call frame instructions (DWARF 5, section 6.4) up to one address, for the few
 * registers that a walk follows. The shim links no unwinder for this, since a library that it
 * brought in would take the place of one of the same name that the program loads later. */
#include "preload/shim/unwind/learn.h"

#include "preload/shim/unwind/tables.h"
#include "preload/wire/sys.h"

/* The first three have an operand in their low bits. */
enum instruction {
    CFA_ADVANCE = 0x40,
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND_MASK = 0x3f,
    CFA_NOP = 0x00,
    CFA_ADVANCE_1 = 0x02,
    CFA_ADVANCE_2 = 0x03,
    CFA_ADVANCE_4 = 0x04,
    CFA_OFFSET_EXTENDED = 0x05,
    CFA_RESTORE_EXTENDED = 0x06,
    CFA_UNDEFINED = 0x07,
    CFA_SAME_VALUE = 0x08,
    CFA_REGISTER = 0x09,
    CFA_REMEMBER_STATE = 0x0a,
    CFA_RESTORE_STATE = 0x0b,
    CFA_DEFINE = 0x0c,
    CFA_DEFINE_REGISTER = 0x0d,
    CFA_DEFINE_OFFSET = 0x0e,
    CFA_DEFINE_EXPRESSION = 0x0f,
    CFA_EXPRESSION = 0x10,
    CFA_OFFSET_SIGNED = 0x11,
    CFA_DEFINE_SIGNED = 0x12,
    CFA_DEFINE_OFFSET_SIGNED = 0x13,
    CFA_VALUE_OFFSET = 0x14,
    CFA_VALUE_OFFSET_SIGNED = 0x15,
    CFA_VALUE_EXPRESSION = 0x16,
    CFA_TOGGLE_SIGNING = 0x2d,
    CFA_ARGUMENT_BYTES = 0x2e,
};

enum operation {
    OP_LOAD = 0x06,
    OP_CONSTANT_1 = 0x08, /* then signed, and likewise for 2, 4 and 8 bytes */
    OP_CONSTANT_8_SIGNED = 0x0f,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_PLUS = 0x22,
    OP_PLUS_CONSTANT = 0x23,
    OP_SHIFT_LEFT = 0x24,
    OP_AT_LEAST = 0x2a,
    OP_LITERAL_0 = 0x30,
    OP_REGISTER_0 = 0x70, /* plus an offset */
    OP_RUN = 32,          /* of each of those two */
};

enum {
    MAX_REMEMBERED = 8,
    MAX_OPERANDS = 8,
    NOT_FOLLOWED = UNWIND_REGISTERS,
    CONSTANT = UNWIND_IP, /* as a base, since no place is found from that register */
};

static const struct location unknown = {.unknown = true};

struct row {
    struct location cfa;
    struct location
        registers[UNWIND_REGISTERS + 1]; /* the last takes those that are not followed */
    bool has_no_caller;
};

struct machine {
    const struct frame_description *frame;
    uintptr_t address, goal;
    struct row row, initial, remembered[MAX_REMEMBERED];
    unsigned remembered_count;
};

static unsigned register_in(const struct machine *machine, uint64_t column)
{
    static const uint8_t columns[] = {CPU_UNWIND_COLUMNS};
    if (column == machine->frame->return_column)
        return UNWIND_IP;
    unsigned which = UNWIND_SP;
    while (which < UNWIND_REGISTERS && columns[which - UNWIND_SP] != column)
        which++;
    return which;
}

static struct location from_register(unsigned which, int64_t offset)
{
    return (struct location){.offset = (int32_t)offset,
                             .base = (uint8_t)which,
                             .unknown = which == UNWIND_IP || which == NOT_FOLLOWED};
}

static struct location from_cfa(int64_t offset)
{
    return (struct location){.offset = (int32_t)offset, .from_cfa = true};
}

static struct location constant(int64_t value)
{
    return (struct location){.offset = (int32_t)value, .base = CONSTANT};
}

static bool is_constant(struct location value)
{
    return value.base == CONSTANT && !value.from_cfa && !value.unknown;
}

static struct location loaded_from(struct location address)
{
    address.unknown |= address.loads || is_constant(address);
    address.loads = 1;
    return address;
}

/* A location can only have a constant added, and only before it is loaded. */
static struct location combine(unsigned operation, struct location left, struct location right)
{
    uint32_t a = (uint32_t)left.offset, b = (uint32_t)right.offset;
    if (!is_constant(right) || left.loads)
        return unknown;
    if (operation == OP_PLUS || operation == OP_MINUS) {
        left.offset = (int32_t)(operation == OP_PLUS ? a + b : a - b);
        return left;
    }
    return !is_constant(left)           ? unknown
           : operation == OP_AND        ? constant(a & b)
           : operation == OP_SHIFT_LEFT ? constant(a << b % 32)
           : operation == OP_AT_LEAST   ? constant(left.offset >= right.offset)
                                        : unknown;
}

/* Returns false for an operation that takes operands. A PLT's frame depends on the low bits of the
 * instruction pointer. */
static bool read_operand(const struct machine *machine, unsigned operation, struct bytes *code,
                         struct location *value)
{
    if (operation - OP_LITERAL_0 < OP_RUN) {
        *value = constant(operation - OP_LITERAL_0);
    } else if (operation - OP_REGISTER_0 < OP_RUN) {
        unsigned which = register_in(machine, operation - OP_REGISTER_0);
        int64_t offset = bytes_signed_number(code);
        *value = which == UNWIND_IP ? constant((int64_t)(machine->goal + (uint64_t)offset))
                                    : from_register(which, offset);
    } else if (operation >= OP_CONSTANT_1 && operation <= OP_CONSTANT_8_SIGNED) {
        size_t size = (size_t)1 << (operation - OP_CONSTANT_1) / 2;
        *value = constant(operation % 2 ? bytes_fixed_signed(code, size)
                                        : (int64_t)bytes_fixed(code, size));
    } else {
        return false;
    }
    return true;
}

/* Takes an expression from the instructions. `first` is on its stack at the start. */
static struct location evaluate(const struct machine *machine, struct bytes *instructions,
                                struct location first)
{
    struct bytes code = bytes_take(instructions, bytes_number(instructions));
    struct location stack[MAX_OPERANDS] = {first}, *top = stack;
    while (code.at < code.end && top < stack + MAX_OPERANDS - 1) {
        unsigned operation = (unsigned)bytes_fixed(&code, 1);
        if (read_operand(machine, operation, &code, top + 1)) {
            top++;
        } else if (operation == OP_LOAD) {
            *top = loaded_from(*top);
        } else if (operation == OP_PLUS_CONSTANT) {
            *top = combine(OP_PLUS, *top, constant((int64_t)bytes_number(&code)));
        } else {
            if (top == stack || (top[-1] = combine(operation, top[-1], *top)).unknown)
                return unknown;
            top--;
        }
    }
    return code.at < code.end || code.failed || is_constant(*top) ? unknown : *top;
}

static int64_t read_offset(const struct machine *machine, struct bytes *code, bool is_signed)
{
    uint64_t factored = is_signed ? (uint64_t)bytes_signed_number(code) : bytes_number(code);
    return (int64_t)(factored * (uint64_t)machine->frame->data_factor);
}

static struct location read_location(const struct machine *machine, unsigned instruction,
                                     unsigned which, struct bytes *code)
{
    switch (instruction) {
    case CFA_OFFSET_EXTENDED:
    case CFA_OFFSET_SIGNED:
        return loaded_from(from_cfa(read_offset(machine, code, instruction == CFA_OFFSET_SIGNED)));
    case CFA_VALUE_OFFSET:
    case CFA_VALUE_OFFSET_SIGNED:
        return from_cfa(read_offset(machine, code, instruction == CFA_VALUE_OFFSET_SIGNED));
    case CFA_RESTORE_EXTENDED:
        return machine->initial.registers[which];
    case CFA_UNDEFINED:
        return unknown;
    case CFA_SAME_VALUE:
        return from_register(which == UNWIND_IP && CPU_HAS_LINK_REGISTER ? UNWIND_BASE : which, 0);
    case CFA_REGISTER:
        return from_register(register_in(machine, bytes_number(code)), 0);
    case CFA_EXPRESSION:
        return loaded_from(evaluate(machine, code, from_cfa(0)));
    case CFA_VALUE_EXPRESSION:
        return evaluate(machine, code, from_cfa(0));
    default:
        code->failed = true;
        return unknown;
    }
}

static void set_register(struct machine *machine, unsigned instruction, uint64_t column,
                         struct bytes *code)
{
    unsigned which = register_in(machine, column);
    machine->row.registers[which] = read_location(machine, instruction, which, code);
    if (which == UNWIND_IP)
        machine->row.has_no_caller = instruction == CFA_UNDEFINED;
}

static void define_cfa(struct machine *machine, unsigned instruction, struct bytes *code)
{
    struct location *cfa = &machine->row.cfa;
    if (instruction != CFA_DEFINE_OFFSET && instruction != CFA_DEFINE_OFFSET_SIGNED)
        *cfa = from_register(register_in(machine, bytes_number(code)), cfa->offset);
    if (instruction == CFA_DEFINE || instruction == CFA_DEFINE_OFFSET)
        cfa->offset = (int32_t)bytes_number(code);
    else if (instruction != CFA_DEFINE_REGISTER)
        cfa->offset = (int32_t)read_offset(machine, code, true);
}

static void advance(struct machine *machine, uint64_t steps)
{
    machine->address += (uintptr_t)(steps * machine->frame->code_factor);
}

static void execute_extended(struct machine *machine, unsigned instruction, struct bytes *code)
{
    switch (instruction) {
    case CFA_NOP:
    case CFA_TOGGLE_SIGNING:
        break;
    case CFA_ARGUMENT_BYTES:
        bytes_number(code);
        break;
    case CFA_ADVANCE_1:
    case CFA_ADVANCE_2:
    case CFA_ADVANCE_4:
        advance(machine, bytes_fixed(code, (size_t)1 << (instruction - CFA_ADVANCE_1)));
        break;
    case CFA_REMEMBER_STATE:
        if (!(code->failed |= machine->remembered_count == MAX_REMEMBERED))
            machine->remembered[machine->remembered_count++] = machine->row;
        break;
    case CFA_RESTORE_STATE:
        if (!(code->failed |= machine->remembered_count == 0))
            machine->row = machine->remembered[--machine->remembered_count];
        break;
    case CFA_DEFINE:
    case CFA_DEFINE_SIGNED:
    case CFA_DEFINE_REGISTER:
    case CFA_DEFINE_OFFSET:
    case CFA_DEFINE_OFFSET_SIGNED:
        define_cfa(machine, instruction, code);
        break;
    case CFA_DEFINE_EXPRESSION:
        machine->row.cfa = evaluate(machine, code, unknown);
        break;
    default:
        set_register(machine, instruction, bytes_number(code), code);
    }
}

static bool execute(struct machine *machine, struct bytes code)
{
    while (code.at < code.end && !code.failed && machine->address <= machine->goal) {
        unsigned byte = *code.at++, operand = byte & CFA_OPERAND_MASK;
        if (byte >= CFA_RESTORE)
            set_register(machine, CFA_RESTORE_EXTENDED, operand, &code);
        else if (byte >= CFA_OFFSET)
            set_register(machine, CFA_OFFSET_EXTENDED, operand, &code);
        else if (byte >= CFA_ADVANCE)
            advance(machine, operand);
        else
            execute_extended(machine, byte, &code);
    }
    return !code.failed;
}

/* In terms of this frame's registers alone. */
static struct location without_cfa(struct location location, struct location cfa)
{
    if (!location.from_cfa)
        return location;
    struct location sum = combine(OP_PLUS, cfa, constant(location.offset));
    return location.loads ? loaded_from(sum) : sum;
}

/* A rule counts from the caller's stack pointer. That is the CFA, unless the tables say where it
 * was saved, as they do for a signal's frame. */
static void fill_rule(const struct row *row, struct full_rule *rule)
{
    bool sp_is_saved = row->registers[UNWIND_SP].loads;
    for (unsigned i = 0; i < UNWIND_REGISTERS; i++) {
        struct location location = row->registers[i];
        if (sp_is_saved)
            location = without_cfa(location, row->cfa);
        rule->registers[i] = location.unknown ? unknown : location;
    }
    if (!sp_is_saved)
        rule->registers[UNWIND_SP] = row->cfa;
}

/* For a kernel that gives its return from a signal no tables, or too few. */
static bool learn_signal_rule(uintptr_t ip, struct full_rule *rule)
{
    const uint16_t *places =
        CPU_HAS_LINK_REGISTER && page_is_readable(ip) ? cpu_signal_places(ip) : NULL;
    *rule = (struct full_rule){.is_signal_frame = true};
    for (unsigned i = 0; places != NULL && i < UNWIND_REGISTERS; i++)
        rule->registers[i] = loaded_from(from_register(UNWIND_SP, places[i]));
    return places != NULL;
}

enum learn_result learn_rule(uintptr_t ip, const struct loaded_module *module,
                             struct full_rule *rule)
{
    struct frame_description frame;
    /* The rule is that of the call. A signal handler returns to code that made none, and whose
     * description may start only there. */
    uintptr_t goal = ip - 1;
    bool is_described = frame_description_at(module, goal, &frame) ||
                        (frame_description_at(module, ++goal, &frame) && frame.is_signal_frame);
    if ((!is_described || frame.is_signal_frame) && learn_signal_rule(ip, rule))
        return LEARNED;
    if (!is_described)
        return LEARNED_NOTHING;
    struct machine machine = {.frame = &frame, .address = frame.start, .goal = goal};
    machine.row.cfa = unknown;
    for (unsigned i = 0; i < UNWIND_REGISTERS; i++)
        machine.row.registers[i] = from_register(i, 0);
    if (CPU_HAS_LINK_REGISTER)
        machine.row.registers[UNWIND_IP] = from_register(UNWIND_BASE, 0);
    bool understood = execute(&machine, frame.common);
    machine.initial = machine.row;
    if (!understood || !execute(&machine, frame.own))
        return LEARNED_TOO_HARD;
    if (machine.row.has_no_caller)
        return LEARNED_OUTERMOST;
    *rule = (struct full_rule){.is_signal_frame = frame.is_signal_frame};
    fill_rule(&machine.row, rule);
    return rule->registers[UNWIND_IP].unknown || rule->registers[UNWIND_SP].unknown
               ? LEARNED_TOO_HARD
               : LEARNED;
}
