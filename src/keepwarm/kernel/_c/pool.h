/* The threads of prange. Every kernel with a prange has this code, and all use the copy in the first
 * one that was loaded. OpenMP is not used, since its threads hang a child after a fork. */

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

typedef struct {
    kw_task *task;
    void *shared;
    int64_t start, stop;
    int pieces, threads;
    const kw_host *host;
    atomic_int next;    /* The first piece that no thread has taken. */
    atomic_int failed;  /* The lowest piece that has failed, so that the error is Python's. */
    int status;
    kw_error error;
} kw_job;

typedef void kw_runner(kw_job *job);

/* A loop often follows another at once, and waking a thread takes longer than this many looks. */
enum { KW_SPINS = 20000 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t posted, left;
    kw_job *job;
    bool is_busy;
    int started;
    atomic_int helping;
    atomic_uint round;
} kw_pool;

static int kw_threads;

static void kw_work_on(kw_job *job)
{
    for (int piece = job->next; piece < job->failed;) {
        /* Much at first and little at the end: few claims, and an even finish. */
        int end = piece + 1 + (job->pieces - piece - 1) / (4 * job->threads);
        if (!atomic_compare_exchange_weak(&job->next, &piece, end))
            continue;
        for (; piece < end && piece < job->failed; piece++) {
            kw_error error = {job->host};
            int64_t first = kw_piece_start(job->start, job->stop, piece, job->pieces);
            int64_t last = kw_piece_start(job->start, job->stop, piece + 1, job->pieces);
            int status = job->task(job->shared, piece, first, last, &error);
            if (status) {
                pthread_mutex_lock(&kw_pool.lock);
                if (piece < job->failed) {
                    job->failed = piece;
                    job->status = status;
                    job->error = error;
                }
                pthread_mutex_unlock(&kw_pool.lock);
            }
        }
        piece = job->next;
    }
}

static void *kw_help(void *unused)
{
    for (unsigned seen = 0;;) {
        for (int spins = 0; spins < KW_SPINS && kw_pool.round == seen; spins++)
            continue;
        pthread_mutex_lock(&kw_pool.lock);
        while (kw_pool.round == seen)
            pthread_cond_wait(&kw_pool.posted, &kw_pool.lock);
        seen = kw_pool.round;
        kw_job *job = kw_pool.job;
        kw_pool.helping += job != NULL;
        pthread_mutex_unlock(&kw_pool.lock);
        if (job) {
            kw_work_on(job);
            pthread_mutex_lock(&kw_pool.lock);
            if (--kw_pool.helping == 0)
                pthread_cond_signal(&kw_pool.left);
            pthread_mutex_unlock(&kw_pool.lock);
        }
    }
    return NULL;
}

static void kw_start_helpers(void)
{
    sigset_t all, before; /* Signals are for Python's threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    /* One that cannot be started leaves more for the others. */
    for (pthread_t thread; kw_pool.started < kw_threads - 1; kw_pool.started++)
        if (pthread_create(&thread, NULL, kw_help, NULL) == 0)
            pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void kw_run(kw_job *job)
{
    pthread_mutex_lock(&kw_pool.lock);
    /* While one caller has the helpers, any other works alone. */
    bool has_helpers = job->threads != 1 && !kw_pool.is_busy;
    job->threads = has_helpers ? kw_threads : 1;
    if (has_helpers) {
        if (kw_pool.started < kw_threads - 1)
            kw_start_helpers();
        kw_pool.is_busy = true;
        kw_pool.job = job;
        kw_pool.round++;
        pthread_cond_broadcast(&kw_pool.posted);
    }
    pthread_mutex_unlock(&kw_pool.lock);
    kw_work_on(job);
    if (!has_helpers)
        return;
    for (int spins = 0; spins < KW_SPINS && kw_pool.helping; spins++)
        continue;
    pthread_mutex_lock(&kw_pool.lock);
    kw_pool.job = NULL;
    while (kw_pool.helping)
        pthread_cond_wait(&kw_pool.left, &kw_pool.lock);
    kw_pool.is_busy = false;
    pthread_mutex_unlock(&kw_pool.lock);
}

/* Also in the child of a fork, which has none of the threads. */
static void kw_reset_pool(void)
{
    memset(&kw_pool, 0, sizeof kw_pool);
    pthread_mutex_init(&kw_pool.lock, NULL);
    pthread_cond_init(&kw_pool.posted, NULL);
    pthread_cond_init(&kw_pool.left, NULL);
}

static PyObject *kw_open_pool(PyObject *module, PyObject *threads)
{
    kw_threads = (int)PyLong_AsLong(threads);
    kw_reset_pool();
    pthread_atfork(NULL, NULL, kw_reset_pool);
    return PyLong_FromVoidPtr((void *)kw_run);
}

int kw_parallel(kw_task *task, void *shared, int64_t start, int64_t stop, kw_error *report)
{
    int pieces = kw_pieces(start, stop), threads = report->host->is_serial || pieces < 2 ? 1 : 0;
    kw_job job = {task, shared, start, stop, pieces, threads, report->host, .failed = pieces};
    ((kw_runner *)report->host->pool)(&job);
    memcpy(report->values, job.error.values, sizeof report->values);
    return job.status;
}
