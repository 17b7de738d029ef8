/* spike HOW MIB [fork|exec]: fills MIB of memory and gives it up at once, by free, realloc, munmap,
 * fixed, shmdt or a raw system call. Then prints its pid and VmHWM in KiB. With a third argument
 * that is done in a child of a parent that once was larger. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ACCESS = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

static void *volatile kept;

static void *filled(void *memory, size_t size)
{
    kept = memset(memory, 1, size);
    return kept;
}

static void spike(const char *how, size_t size)
{
    if (strcmp(how, "free") == 0) {
        free(filled(malloc(size), size));
    } else if (strcmp(how, "realloc") == 0) {
        kept = realloc(filled(malloc(size), size), 100);
    } else if (strcmp(how, "shmdt") == 0) {
        int id = shmget(IPC_PRIVATE, size, 0600);
        void *memory = shmat(id, NULL, 0);
        shmctl(id, IPC_RMID, NULL);
        shmdt(filled(memory, size));
    } else {
        void *memory = filled(mmap(NULL, size, ACCESS, ANONYMOUS, -1, 0), size);
        if (strcmp(how, "munmap") == 0)
            munmap(memory, size);
        else if (strcmp(how, "fixed") == 0)
            kept = mmap(memory, size, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0);
        else
            syscall(SYS_munmap, memory, size);
    }
}

static void print_peak(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) != NULL)
        if (strncmp(line, "VmHWM:", 6) == 0)
            printf("%d %ld\n", getpid(), atol(line + 6));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    size_t size = (size_t)atol(argv[2]) << 20;
    if (argc > 3) {
        spike("munmap", 2 * size);
        if (fork() != 0)
            return wait(NULL) < 0;
        if (strcmp(argv[3], "exec") == 0)
            execl(argv[0], argv[0], argv[1], argv[2], NULL);
    }
    spike(argv[1], size);
    print_peak();
    return 0;
}
