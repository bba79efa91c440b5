/* A ring of records in shared memory. Any thread or child writes; the process that made it reads. */
#include "recorder.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#define RELEASED_AT_ONCE (1 << 20)
#define REMEMBERED 1024

_Atomic bool recording, has_moved;
_Atomic uint64_t epoch = 1;
struct ancestor own, ancestors[MOST_ANCESTORS];
int ancestor_count;
bool is_preloaded;
__thread uint64_t owner __attribute__((tls_model("initial-exec")));

static __thread pid_t thread_id __attribute__((tls_model("initial-exec")));
static pid_t process_id;
static int own_descriptor = -1;
static _Atomic uint64_t recent[REMEMBERED];

uint64_t hash(uint64_t seed, const void *bytes, size_t size)
{
    for (const char *at = bytes; size;) {
        uint64_t word = 0;
        size_t taken = size < 8 ? size : 8;
        if (taken == 8) memcpy(&word, at, 8);
        else memcpy(&word, at, taken);
        seed = (seed ^ word) * 0x9E3779B97F4A7C15u + taken;
        seed ^= seed >> 29;
        at += taken, size -= taken;
    }
    return seed;
}

bool is_watched_here(void) { return own.log && own.log->watchers; }

static void after_fork(void)
{
    forget_redirection_lock();
    thread_id = 0, process_id = getpid(), epoch++;
    if (owner == MUTED) ancestor_count = 0;
    if (owner != MUTED && is_watched_here()) {
        if (ancestor_count == MOST_ANCESTORS) own.log->losses++;
        else own.owner = owner, ancestors[ancestor_count++] = own;
    } else if (own.log) {
        munmap(own.log, sizeof *own.log);
    }
    if (own.log) close(own_descriptor);
    own.log = NULL, owner = 0;
    recording = has_moved = ancestor_count > 0;
}

static struct log *map(int descriptor)
{
    if (!process_id) process_id = getpid(), pthread_atfork(NULL, NULL, after_fork);
    int access = PROT_READ | PROT_WRITE;
    void *log = mmap(NULL, sizeof(struct log), access, MAP_SHARED | MAP_NORESERVE, descriptor, 0);
    if (log == MAP_FAILED) return NULL;
    madvise(log, sizeof(struct log), MADV_DONTDUMP);
    return log;
}

bool open_log(void)
{
    if (own.log) return true;
    int made = syscall(SYS_memfd_create, "keepwarm", 1 /* MFD_CLOEXEC */);
    if (made < 0) return false;
    own_descriptor = fcntl(made, F_DUPFD_CLOEXEC, 3); /* Never in place of a closed stdin. */
    close(made);
    if (ftruncate(own_descriptor, sizeof(struct log)) || !(own.log = map(own_descriptor))) {
        close(own_descriptor);
        return false;
    }
    snprintf(own.path, sizeof own.path, "/proc/%d/fd/%d", process_id, own_descriptor);
    return true;
}

bool attach_to(const char *path, uint64_t its_owner)
{
    struct ancestor *next = &ancestors[ancestor_count];
    struct stat found;
    if (ancestor_count == MOST_ANCESTORS || strlen(path) >= sizeof next->path) return false;
    if (stat(path, &found) || found.st_size != sizeof(struct log) || found.st_nlink) return false;
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) return false;
    next->log = map(descriptor);
    close(descriptor);
    if (!next->log) return false;
    next->owner = its_owner;
    strcpy(next->path, path);
    ancestor_count++;
    return true;
}

static void append(struct log *log, const struct event *event, uint64_t its_owner, int flags,
                   size_t text, size_t detail)
{
    uint64_t size = (sizeof(struct record) + text + detail + 7) & ~(size_t)7, at = log->head;
    do {
        if (text > LONGEST_TEXT || detail > LONGEST_TEXT ||
            (int64_t)(at + size - log->tail) > (int64_t)(RING_SIZE - 2 * RELEASED_AT_ONCE)) {
            log->losses++;
            return;
        }
    } while (!atomic_compare_exchange_weak(&log->head, &at, at + size));
    struct record *record = (struct record *)(log->ring + at % RING_SIZE);
    atomic_store_explicit(&record->size, size, memory_order_relaxed);
    record->flags = flags, record->process = process_id, record->owner = its_owner;
    record->number = event->number, record->status = event->status;
    record->text_length = text, record->detail_length = detail;
    if (text) memcpy(record->texts, event->text, text);
    if (detail) memcpy(record->texts + text, event->detail, detail);
    atomic_store_explicit(&record->kind, event->kind, memory_order_release);
}

static bool is_duplicate(const struct event *event, size_t text, size_t detail)
{
    if (event->kind >= WRITE) {
        if (event->kind < OVERFLOW) epoch++;
        return false;
    }
    /* Python's import system is known by its repeated look at a folder. */
    if (is_preloaded && S_ISDIR(event->status.mode)) return false;
    uint64_t about[] = {event->kind, owner, epoch, event->number};
    uint64_t sum = hash(hash(0, about, sizeof about), &event->status, sizeof event->status);
    sum = hash(hash(sum, event->text, text), event->detail, detail);
    return atomic_exchange_explicit(&recent[sum % REMEMBERED], sum, memory_order_relaxed) == sum;
}

void emit(const struct event *event)
{
    size_t text = event->text ? strlen(event->text) : 0;
    size_t detail = event->detail ? strlen(event->detail) : 0;
    if (is_duplicate(event, text, detail)) return;
    if (is_watched_here()) {
        int flags = 0;
        if (!owner) {
            if (!thread_id) thread_id = syscall(SYS_gettid);
            flags = thread_id == process_id ? IN_MAIN_THREAD : is_python_thread() ? 0 : IN_NATIVE_THREAD;
        }
        append(own.log, event, owner, flags, text, detail);
    }
    for (int i = 0; i < ancestor_count; i++)
        if (ancestors[i].log->watchers)
            append(ancestors[i].log, event, ancestors[i].owner, IN_CHILD, text, detail);
}

/* A writer may have been killed half way. */
static bool is_finished_soon(struct record *record)
{
    for (int attempt = 0; !record->kind && attempt < 2000; attempt++)
        nanosleep(&(struct timespec){0, 100000}, NULL);
    return record->kind;
}

void read_log(void (*take)(const struct record *, uint64_t, void *), void *state)
{
    struct log *log = own.log;
    uint64_t start = log->tail, at = start, head = log->head;
    while (at < head) {
        struct record *record = (struct record *)(log->ring + at % RING_SIZE);
        if (!is_finished_soon(record)) {
            log->losses++;
            for (; at < head; at += 8) memset(log->ring + at % RING_SIZE, 0, 8);
            break;
        }
        uint32_t size = record->size;
        take(record, at, state);
        memset(record, 0, size);
        at += size;
    }
    for (uint64_t part = start / RELEASED_AT_ONCE; part < at / RELEASED_AT_ONCE; part++)
        madvise(log->ring + part * RELEASED_AT_ONCE % RING_SIZE, RELEASED_AT_ONCE, MADV_REMOVE);
    log->tail = at;
}
