/* The kernel leaves a frame on the stack for each handler. But an old frame may show through a
 * buffer, and nothing in a frame says that its handler has returned. Only unwinding does. */
#include "preload/recorder/inject/handlers.h"

#include <elfutils/libdwfl.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include "common/system/mapped_file.h"
#include "preload/recorder/stop/transfers.h"

enum { SEARCHED_BYTES = 1 << 20, MAX_FRAMES = 4096 };

struct unwinding {
    const struct tracee *tracee;
    const cpu_registers *registers;
    Dwarf_Addr last_ip;
    unsigned frames;
};

static int open_module(Dwfl_Module *module, void **unwinding, const char *name, Dwarf_Addr start,
                       char **path, Elf **elf)
{
    (void)module, (void)name, (void)path, (void)elf;
    const struct tracee *tracee = ((struct unwinding *)*unwinding)->tracee;
    return region_open_file(&tracee->proc, map_find(tracee->map, start));
}

static pid_t no_next_thread(Dwfl *dwfl, void *unwinding, void **thread)
{
    (void)dwfl, (void)unwinding, (void)thread;
    return 0;
}

static bool get_thread(Dwfl *dwfl, pid_t id, void *unwinding, void **thread)
{
    (void)dwfl, (void)id;
    *thread = unwinding;
    return true;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *unwinding)
{
    (void)dwfl;
    const struct tracee *tracee = ((struct unwinding *)unwinding)->tracee;
    bool was_read = tracee_read(tracee, address, word, sizeof *word);
    /* Most releases of libdw cannot take the signature off a return address. */
    if (was_read && cpu_unsigned(*word) != *word &&
        tracee_module_at(tracee, cpu_unsigned(*word)) != NULL)
        *word = cpu_unsigned(*word);
    return was_read;
}

static bool give_registers(Dwfl_Thread *thread, void *unwinding)
{
    const cpu_registers *registers = ((struct unwinding *)unwinding)->registers;
    const Dwarf_Word words[] = CPU_DWARF_REGISTERS(registers);
    dwfl_thread_state_register_pc(thread, CPU_IP(registers));
    return dwfl_thread_state_registers(thread, 0, G_N_ELEMENTS(words), words);
}

/* Without a rule libdw would follow frame pointers, which can skip a signal's frame. The kernel
 * makes a handler return to the start of some code, whose rule begins a byte early. */
static int visit_frame(Dwfl_Frame *frame, void *context)
{
    struct unwinding *unwinding = context;
    Dwfl *dwfl = dwfl_thread_dwfl(dwfl_frame_thread(frame));
    Dwarf_Addr bias = 0;
    Dwarf_Frame *rule = NULL;
    dwfl_frame_pc(frame, &unwinding->last_ip, NULL);
    Dwarf_Addr ip = unwinding->last_ip - (unwinding->frames++ > 0);
    Dwarf_CFI *table = dwfl_module_eh_cfi(dwfl_addrmodule(dwfl, ip), &bias);
    if (table == NULL || dwarf_cfi_addrframe(table, ip - bias, &rule) != 0)
        return DWARF_CB_ABORT;
    bool is_signal = false;
    dwarf_frame_info(rule, NULL, NULL, &is_signal);
    free(rule);
    return !is_signal && unwinding->frames < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static void report_modules(Dwfl *dwfl, struct unwinding *unwinding)
{
    const GArray *modules = unwinding->tracee->modules;
    for (size_t i = 0; i < modules->len; i++) {
        const struct tracee_module *each = &g_array_index(modules, struct tracee_module, i);
        Dwfl_Module *module = dwfl_report_module(dwfl, "", each->start, each->code.end);
        void **context = NULL;
        if (dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL) != NULL)
            *context = unwinding;
    }
    dwfl_report_end(dwfl, NULL, NULL);
}

/* Returns whether it came to where the thread began, and met no signal's frame. */
static bool unwind(struct unwinding *unwinding, pid_t id)
{
    static const Dwfl_Callbacks files = {.find_elf = open_module};
    static const Dwfl_Thread_Callbacks state = {.next_thread = no_next_thread,
                                                .get_thread = get_thread,
                                                .memory_read = read_word,
                                                .set_initial_registers = give_registers};
    const struct tracee *tracee = unwinding->tracee;
    Dwfl *dwfl = dwfl_begin(&files);
    if (dwfl == NULL)
        return false;
    report_modules(dwfl, unwinding);
    bool ended = dwfl_attach_state(dwfl, NULL, tracee->pid, &state, unwinding) &&
                 dwfl_getthread_frames(dwfl, id, visit_frame, unwinding) == 0;
    dwfl_end(dwfl);
    return ended && (module_holds(&tracee->libc, unwinding->last_ip) ||
                     tracee_module_at(tracee, unwinding->last_ip) ==
                         tracee_module_at(tracee, tracee->entry_point));
}

/* A call that waited has failed with EINTR, or is about to be made again. One that may wait for a
 * lock of libc's does not count. */
static bool interrupted_wait(const struct tracee *tracee, const struct cpu_signal_frame *frame)
{
    uint8_t code[CPU_SYSTEM_CALL_BYTES];
    int64_t result = CPU_FRAME_RESULT(frame), call = CPU_FRAME_RESTARTED_CALL(frame);
    uint64_t back = result == -EINTR ? sizeof code : 0;
    return (result == -EINTR || is_transfer(call) || call == SYS_futex || call == SYS_wait4) &&
           (uint32_t)CPU_FRAME_THIRD_ARGUMENT(frame) != CONTENDED &&
           tracee_read(tracee, CPU_FRAME_IP(frame) - back, code, sizeof code) &&
           cpu_is_system_call(code);
}

/* A signal that was pending comes as soon as the program unblocks it. */
static bool interrupted_unblocking(const struct tracee *tracee, uint64_t ip)
{
    Elf64_Sym function;
    return tracee_find(tracee, &tracee->libc, "pthread_sigmask", &function) &&
           ip - tracee->libc.bias - function.st_value < function.st_size;
}

static enum handler_state state_under(const struct tracee *tracee,
                                      const struct cpu_signal_frame *frame, uint64_t sp)
{
    uint64_t ip = CPU_FRAME_IP(frame);
    if (tracee_is_in_patch(tracee, ip))
        return HANDLER_OVER_PATCH;
    if (tracee_is_in_allocator(tracee, ip) && !interrupted_wait(tracee, frame) &&
        !interrupted_unblocking(tracee, ip))
        return HANDLER_OVER_ALLOCATOR;
    return sp - (uintptr_t)frame->alternate_stack.ss_sp < frame->alternate_stack.ss_size
               ? HANDLER_ON_SIGNAL_STACK
               : HANDLER_HARMLESS;
}

enum handler_state handler_state_of(const struct tracee *tracee, pid_t id,
                                    const cpu_registers *registers)
{
    uint64_t start = CPU_SP(registers) & -sizeof(uint64_t);
    const struct region *stack = map_find(tracee->map, start);
    size_t size = stack != NULL ? MIN(SEARCHED_BYTES, stack->end - start) : 0;
    g_autofree uint8_t *bytes = g_malloc(size);
    if (!tracee_read(tracee, start, bytes, size))
        return HANDLER_HARMLESS;
    enum handler_state worst = HANDLER_HARMLESS;
    for (size_t at = 0; at + sizeof(struct cpu_signal_frame) <= size; at += sizeof(uint64_t)) {
        const struct cpu_signal_frame *frame = (const void *)(bytes + at);
        if (!cpu_is_signal_frame(frame, start + at) ||
            (!CPU_HAS_LINK_REGISTER &&
             tracee_module_at(tracee, CPU_FRAME_RETURN_ADDRESS(frame)) == NULL))
            continue;
        enum handler_state state = state_under(tracee, frame, start);
        worst = MAX(worst, state);
    }
    struct unwinding unwinding = {.tracee = tracee, .registers = registers};
    return worst == HANDLER_HARMLESS || unwind(&unwinding, id) ? HANDLER_HARMLESS : worst;
}
