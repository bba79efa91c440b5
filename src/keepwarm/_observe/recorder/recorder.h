/* Records what every library in a process asks of the C library.
 *
 * redirect.c points each library's table of C functions at the hooks in files.c, streams.c,
 * process.c and children.c. They append events to a log in shared memory (log.c), which Python
 * reads (module.c). The same file is preloaded into the programs that a call runs.
 *
 * A hook may run in a signal handler or between vfork and exec. So it takes no lock, allocates
 * nothing, and leaves errno as the real function set it.
 */
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if !defined(__GLIBC__) || !(defined(__x86_64__) || defined(__aarch64__))
#error "The recorder needs glibc on x86-64 or AArch64."
#endif

/* events.py has the same numbers, and says what each means. */
enum kind {
    READ = 1, MAY_READ, DESCRIBED, STAT, LINK, ACCESS, LIST, TREE, PATTERN, USE, VARIABLE, WORKING_FOLDER, TIME_ZONE,
    CLOCK, ENTROPY, LIBRARY, PROGRAM, FACT, STAT_FIELD, ASKED_IN_VAIN, UNCHECKED, MODULE,
    /* From here on, order matters and a repeat is no duplicate. */
    WRITE, APPEND, MAKE_FOLDER, REMOVE, MOVE_FROM, MOVE_TO, PIPE, CONNECT, FORK, START, NOT_STARTED,
    STARTED, PLACE, OVERFLOW,
};
enum flag { IN_CHILD = 1, IN_NATIVE_THREAD = 2, IN_MAIN_THREAD = 4 };

#define MUTED UINT64_MAX
#define LONGEST_TEXT 8192
#define MOST_ANCESTORS 4

struct status { uint64_t device, inode; int64_t size, modified, changed; uint64_t mode; };

struct event {
    enum kind kind;
    const char *text, *detail;
    int64_t number;
    struct status status; /* Zero for what is not there. */
};

struct record {
    _Atomic uint32_t size;
    _Atomic uint16_t kind; /* Written last. */
    uint16_t flags;
    int32_t process;
    uint16_t text_length, detail_length;
    uint64_t owner;
    int64_t number;
    struct status status;
    char texts[];
};

/* Only the pages between tail and head take up memory. */
#ifndef RING_SIZE
#define RING_SIZE ((uint64_t)1 << 30)
#endif
struct log {
    _Atomic uint64_t head, tail, watchers, losses;
    char padding[65536 - 32];
    char ring[RING_SIZE + 65536]; /* A record that starts near the end runs on past it. */
};

/* The log of a process that this one works for. */
struct ancestor { struct log *log; uint64_t owner; char path[48]; };

extern _Atomic bool recording;
extern _Atomic bool has_moved; /* Whether the working folder may differ from the call's. */
extern _Atomic uint64_t epoch; /* A duplicate is dropped only within one. */
extern struct ancestor own, ancestors[MOST_ANCESTORS];
extern int ancestor_count;
extern bool is_preloaded;
/* Initial-exec, as any other model may allocate at first use. */
extern __thread uint64_t owner __attribute__((tls_model("initial-exec")));

#define WATCHING (__builtin_expect(atomic_load_explicit(&recording, memory_order_relaxed), 0) \
                  && owner != MUTED)
#define NOTE(statement) \
    do { if (WATCHING) { int saved = errno; statement; errno = saved; } } while (0)
/* Defines on_NAME, which calls the real function and then notes what came of it. */
#define AFTER(type, name, parameters, arguments, statement) \
    static type on_##name parameters { type result = name arguments; NOTE(statement); return result; }

struct hook { const char *name; void *replacement; };
#define HOOK(name) {#name, on_##name}
#define HOOK64(name) HOOK(name), {#name "64", on_##name}
extern const struct hook file_hooks[], stream_hooks[], process_hooks[], child_hooks[];

bool open_log(void);
bool attach_to(const char *path, uint64_t its_owner);
bool is_watched_here(void);
void emit(const struct event *event);
void read_log(void (*take)(const struct record *, uint64_t position, void *), void *state);
uint64_t hash(uint64_t seed, const void *bytes, size_t size);

void redirect_libraries(bool report);
void forget_redirection_lock(void);

struct status status_of(const struct stat *found);
bool path_of_descriptor(int descriptor, char *path);
void emit_at(int folder, struct event event);
void note_path(enum kind kind, int folder, const char *path, int64_t number);
int64_t checksum_of_file(int descriptor);
int64_t checksum_of_folder(int folder, const char *path);
void note_opened(int descriptor);

bool is_python_thread(void);
void note_clock_in_python(void);
void note_place_soon(void);
