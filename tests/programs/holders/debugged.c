/* Sets a mark in a child that it traces, as a debugger would. */
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fragtrace.h"

int main(void)
{
    if (fork() == 0 && ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
        fragtrace_mark("traced");
    wait(NULL);
}
