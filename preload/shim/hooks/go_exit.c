/* Go ends a process by a system call of its own. Sending that through _exit gives a program with
 * cgo its last snapshot and its scan. */
#include "preload/wire/arch/go_exit.h"

#include <unistd.h>

#include "preload/shim/elf/loaded.h"
#include "preload/shim/elf/patch.h"
#include "preload/shim/events/memory.h"
#include "preload/shim/hooks/hooks.h"
#include "preload/wire/sys.h"

#ifdef CPU_GO_EXIT_CODE

enum { STACK_BYTES = 64 << 10, SEARCHED_BYTES = 64 << 10 };

static char *stack_top;

static void leave(void *status)
{
    _exit((int)(intptr_t)status);
}

/* Runs on a goroutine's stack, which has only a few hundred bytes to spare. */
static void hook_exit(int status)
{
    static _Atomic uint32_t leaving;
    while (atomic_exchange(&leaving, 1))
        sys_futex_wait(&leaving, 1, 1000);
    cpu_call_on_stack(leave, (void *)(intptr_t)CPU_GO_EXIT_STATUS(status), stack_top);
}

/* The runtime's assembly is linked in one piece, and this is the only name in it that is exported.
 */
static uintptr_t find_exit(struct definition landmark)
{
    size_t count, size = sizeof CPU_GO_EXIT_CODE - 1;
    const ElfW(Phdr) *segments = loaded_segments(landmark.module, &count);
    for (size_t i = 0; i < count; i++) {
        uintptr_t offset =
            (uintptr_t)landmark.address - landmark.module->l_addr - segments[i].p_vaddr;
        if (segments[i].p_type == PT_LOAD && offset < segments[i].p_filesz) {
            size_t left = segments[i].p_filesz - offset;
            return (uintptr_t)memmem(landmark.address,
                                     left < SEARCHED_BYTES ? left : SEARCHED_BYTES,
                                     CPU_GO_EXIT_CODE, size);
        }
    }
    return 0;
}

void go_exit_redirect(void)
{
    struct definition landmark = dynamic_find_first("_cgo_topofstack");
    uintptr_t function = landmark.module != NULL ? find_exit(landmark) : 0;
    char *stack = function != 0 ? tracer_map(STACK_BYTES) : NULL;
    if (stack == NULL)
        return;
    stack_top = stack + STACK_BYTES;
    uint8_t jump[CPU_MAX_JUMP_BYTES];
    uintptr_t place = function + CPU_GO_EXIT_JUMP_AT;
    patch_code(landmark.module, place, jump, cpu_encode_jump(jump, place, (uintptr_t)hook_exit));
}

#else

void go_exit_redirect(void)
{
}

#endif
