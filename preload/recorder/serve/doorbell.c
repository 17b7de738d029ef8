#include "preload/recorder/serve/doorbell.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/system/ending_signals.h"
#include "preload/recorder/serve/rings.h"
#include "preload/wire/producer.h"
#include "preload/wire/sys.h"

static struct session_page *session;
static struct pollfd watched[3]; /* the poller, signals, and a supervisor's */
static atomic_bool has_events, interrupted, terminated;
static sem_t handled;
static int session_file;

static void *watch(void *unused)
{
    for (;;) {
        if (poll(watched, G_N_ELEMENTS(watched), -1) <= 0)
            continue;
        if (watched[1].revents != 0) {
            watched[1].fd = -1;
            atomic_store(&interrupted, true);
        }
        struct signalfd_siginfo taken;
        if (watched[2].revents != 0 && read(watched[2].fd, &taken, sizeof taken) > 0)
            atomic_store(&terminated, true);
        atomic_store(&has_events, true);
        ring_bell(session);
        while (sem_wait(&handled) != 0)
            continue;
    }
    return unused;
}

static bool hold_for_life(pthread_mutex_t *mutex)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    return pthread_mutex_init(mutex, &attributes) == 0 && pthread_mutex_lock(mutex) == 0;
}

/* Processes map the session page through a locked open file of their own. The lock lasts as long
 * as any such mapping, in whatever process has inherited it. */
static int open_for_members(void)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", session_file);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    flock(fd, LOCK_SH);
    return fd;
}

bool doorbell_has_members(struct recording *recording)
{
    close(recording->session_fd);
    bool has_members = flock(session_file, LOCK_EX | LOCK_NB) != 0;
    flock(session_file, LOCK_UN);
    recording->session_fd = open_for_members();
    return has_members;
}

/* What a supervisor sends to every process of a service is meant for the service. */
static void watch_signals(bool supervised)
{
    sigset_t signals = ending_signals(), deferred, blocked;
    sigemptyset(&deferred);
    if (supervised) {
        sigdelset(&signals, SIGTERM);
        sigdelset(&signals, SIGHUP);
        sigaddset(&deferred, SIGTERM);
        sigaddset(&deferred, SIGQUIT);
        sigaddset(&deferred, SIGABRT); /* a watchdog's */
        signal(SIGHUP, SIG_IGN);
        signal(SIGUSR1, SIG_IGN);
        signal(SIGUSR2, SIG_IGN);
    }
    sigorset(&blocked, &signals, &deferred);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    watched[1] = (struct pollfd){.fd = signalfd(-1, &signals, SFD_CLOEXEC), .events = POLLIN};
    watched[2] = (struct pollfd){.fd = supervised ? signalfd(-1, &deferred, SFD_CLOEXEC) : -1,
                                 .events = POLLIN};
}

bool doorbell_install(struct recording *recording)
{
    watch_signals(recording->options.supervised);
    session = recording->session =
        shared_file_create(recording->options.session, RING_HEADER_BYTES, &session_file);
    if (session == NULL || (recording->session_fd = open_for_members()) < 0)
        return false;
    recording->poller = epoll_create1(EPOLL_CLOEXEC);
    watched[0] = (struct pollfd){.fd = recording->poller, .events = POLLIN};
    if (recording->poller < 0 || !hold_for_life(&session->alive.mutex))
        return false;
    pthread_t thread;
    sem_init(&handled, 0, 0);
    return (errno = pthread_create(&thread, NULL, watch, NULL)) == 0;
}

uint32_t doorbell_count(const struct recording *recording)
{
    return atomic_load(&recording->session->bell);
}

void doorbell_sleep(const struct recording *recording, uint32_t count, long milliseconds)
{
    atomic_store(&recording->session->waiting, 1);
    sys_futex_wait(&recording->session->bell, count, milliseconds);
    atomic_store(&recording->session->waiting, 0);
}

bool doorbell_has_events(void)
{
    return atomic_load(&has_events);
}

void doorbell_rearm(void)
{
    if (atomic_exchange(&has_events, false))
        sem_post(&handled);
}

bool doorbell_interrupted(void)
{
    return atomic_load(&interrupted);
}

bool doorbell_terminated(void)
{
    return atomic_load(&terminated);
}
