// Hands a block to a detached thread, which frees it. The process may exit before that thread has
// run; the block is then reachable through the thread's descriptor, and LeakSanitizer agrees.
//   fragtrace check --max-lost 0 -- ./case     must pass every time
// expect-exit: 0
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *serve(void *request)
{
    free(request);
    return NULL;
}

static void *accept_loop(void *unused)
{
    for (;;) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve, malloc(40)) == 0)
            pthread_detach(thread);
        usleep(10);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, accept_loop, NULL);
    usleep(20000);
    puts("ok");
    return 0;
}
