/* Hooks for the environment, the clock and entropy. */
#include "recorder.h"

#include <sys/random.h>
#include <sys/time.h>
#include <time.h>

/* A program counts by all of its environment, as it can read that with no call at all. */
static void note_variable(const char *name)
{
    if (!is_preloaded && strnlen(name, LONGEST_TEXT) < LONGEST_TEXT) emit(&(struct event){VARIABLE, name});
}

/* `is_precise` tells clock_gettime from time(), which Python calls as it starts. */
static void note_clock(bool is_precise)
{
    if (ancestor_count) emit(&(struct event){CLOCK, .number = is_precise});
    if (owner) note_clock_in_python();
}

static void note_zone(void) { emit(&(struct event){TIME_ZONE}); }

/* Seeds for hash tables and temporary names are asked for without blocking, and are short. */
static void note_entropy(size_t size, unsigned flags)
{
    if (is_preloaded && (!flags || size > 64)) emit(&(struct event){ENTROPY, .number = size});
}

AFTER(char *, getenv, (const char *name), (name), note_variable(name))
AFTER(char *, secure_getenv, (const char *name), (name), note_variable(name))
AFTER(int, clock_gettime, (clockid_t clock, struct timespec *now), (clock, now), if (clock == CLOCK_REALTIME) note_clock(true))
AFTER(int, gettimeofday, (struct timeval *now, void *zone), (now, zone), note_clock(true))
AFTER(time_t, time, (time_t *now), (now), note_clock(false))
AFTER(struct tm *, localtime, (const time_t *when), (when), note_zone())
AFTER(struct tm *, localtime_r, (const time_t *when, struct tm *parts), (when, parts), note_zone())
AFTER(time_t, mktime, (struct tm *parts), (parts), note_zone())
AFTER(ssize_t, getrandom, (void *into, size_t size, unsigned flags), (into, size, flags), note_entropy(size, flags))

const struct hook process_hooks[] = {
    HOOK(getenv), HOOK(secure_getenv), HOOK(clock_gettime), HOOK(gettimeofday), HOOK(time),
    HOOK(localtime), HOOK(localtime_r), HOOK(mktime), HOOK(getrandom), {0},
};
