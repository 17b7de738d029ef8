#include "analyzer/whatif/child/workers.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/whatif/child/own_memory.h"

enum {
    STACK_BYTES = 256 << 10,
    LOAN_BYTES = 4 << 10,
    /* Threads that alternate quickly pass the turn a hundred times faster if neither sleeps. */
    SPINS = 2000,
};

struct worker {
    sem_t turn;
    pthread_t thread;
    char *memory; /* LOAN_BYTES and then the stack */
    bool running, ending;
};

static struct worker *workers;
static size_t worker_count;
static void (*run_steps)(void);
static _Thread_local struct worker *self;

/* pthread_create callocs a table for the thread, and pthread_join frees it. The script already
 * holds the program's own such calls, and an extra block at the top of a heap would keep it from
 * shrinking. So calloc and free are interposed, to lend that table from the worker's memory.
 * Volatile, because compilers assume that libc does not call back into this file. */
static _Thread_local void *volatile loan;
static _Thread_local void *volatile returning;

static void *(*next_calloc)(size_t, size_t);
static void (*next_free)(void *);
static volatile bool finding;

/* Before any lookup can fail: dlsym frees the last one's message, which would come back here. */
__attribute__((constructor)) static void find_allocator(void)
{
    finding = true;
    next_free = (void (*)(void *))dlsym(RTLD_NEXT, "free");
    next_calloc = (void *(*)(size_t, size_t))dlsym(RTLD_NEXT, "calloc");
    finding = false;
}

void *calloc(size_t count, size_t size)
{
    void *lent = loan;
    if (lent != NULL && count * size <= LOAN_BYTES) {
        loan = NULL;
        return lent;
    }
    if (finding) /* before glibc 2.34, dlsym asks for memory, and can do without */
        return NULL;
    if (next_calloc == NULL)
        find_allocator();
    return next_calloc(count, size);
}

void free(void *block)
{
    if (block == NULL || block == returning)
        return;
    if (next_free == NULL)
        find_allocator();
    next_free(block);
}

void workers_init(size_t count, void (*run)(void))
{
    workers = own_table(count * sizeof *workers);
    worker_count = count;
    run_steps = run;
    self = &workers[0];
    self->running = true;
    sem_init(&self->turn, 0, 0);
}

static bool wait_for_turn(void)
{
    int spins = 0;
    while (spins < SPINS && sem_trywait(&self->turn) != 0)
        spins++;
    while (spins == SPINS && sem_wait(&self->turn) != 0)
        continue;
    return !self->ending;
}

static void *worker_main(void *worker)
{
    self = worker;
    if (wait_for_turn())
        run_steps();
    return NULL;
}

static void start(struct worker *worker)
{
    pthread_attr_t attributes;
    *worker = (struct worker){.running = true, .memory = own_stack(LOAN_BYTES + STACK_BYTES)};
    sem_init(&worker->turn, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, worker->memory + LOAN_BYTES, STACK_BYTES);
    loan = worker->memory;
    errno = pthread_create(&worker->thread, &attributes, worker_main, worker);
    loan = NULL;
    if (errno != 0)
        give_up("starting a thread");
    pthread_attr_destroy(&attributes);
}

bool workers_switch(size_t worker)
{
    if (!workers[worker].running)
        start(&workers[worker]);
    sem_post(&workers[worker].turn);
    return wait_for_turn();
}

void workers_end(size_t worker)
{
    struct worker *other = &workers[worker];
    other->ending = true;
    sem_post(&other->turn);
    returning = other->memory;
    pthread_join(other->thread, NULL);
    returning = NULL;
    munmap(other->memory, LOAN_BYTES + STACK_BYTES);
    other->running = false;
}

void workers_fork(void)
{
    int status;
    /* The table is shared, so the child's workers must not reuse what the parent's sleep on. */
    struct worker *fresh = own_table(worker_count * sizeof *workers);
    pid_t child = fork();
    if (child < 0)
        give_up("forking");
    if (child > 0) {
        if (waitpid(child, &status, 0) < 0)
            give_up("waiting for the forked replay");
        if (WIFSIGNALED(status))
            raise(WTERMSIG(status));
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : REPLAY_BROKEN);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    self = &fresh[self - workers];
    workers = fresh;
    self->running = true;
    sem_init(&self->turn, 0, 0);
}
