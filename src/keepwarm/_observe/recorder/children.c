/* Carries the recorder into the programs that a call runs.
 *
 * Each start is logged with a token, and the program answers with the same token once the loader
 * has preloaded this file. A start with no answer was of a program that cannot be watched.
 */
#include "recorder.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <time.h>

#define PRELOAD "LD_PRELOAD="
#define LOGS "_KEEPWARM_LOGS=" /* The token, then a path and an owner for each log. */
#define LOGS_SIZE (sizeof LOGS + 20 + (MOST_ANCESTORS + 1) * 72)

static char own_file[PATH_MAX];

static bool starts_with(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

static char *put_number(char *at, uint64_t number)
{
    for (int shift = 60; shift >= 0; shift -= 4) *at++ = "0123456789abcdef"[number >> shift & 15];
    *at = 0;
    return at;
}

/* Writes the variable that tells a child where to report. False if nobody is listening. */
static bool describe_logs(char *at, uint64_t token)
{
    bool any = false;
    at = put_number(stpcpy(at, LOGS), token);
    for (int i = -1; i < ancestor_count; i++) {
        const struct ancestor *each = i < 0 ? &own : &ancestors[i];
        if (!each->log || !each->log->watchers) continue;
        at = put_number(stpcpy(stpcpy(stpcpy(at, ","), each->path), ","), i < 0 ? owner : each->owner);
        any = true;
    }
    return any && *own_file;
}

static uint64_t note_start(const char *program, char *const *arguments, bool inherits)
{
    char command[LONGEST_TEXT] = "";
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t token = hash(getpid(), &now, sizeof now) >> 2 << 1 | inherits;
    for (size_t used = 0; arguments && *arguments && used + 2 < sizeof command; arguments++) {
        size_t length = strnlen(*arguments, sizeof command - used - 2);
        memcpy(command + used, *arguments, length);
        used += length;
        command[used++] = '\n';
    }
    emit(&(struct event){START, program, command, token});
    return token;
}

struct launch {
    const char *program;
    char *const *arguments;
    bool searches, spawns;
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static int really_launch(const struct launch *it, char *const *environment)
{
    if (it->spawns && it->searches)
        return posix_spawnp(it->child, it->program, it->actions, it->attributes, it->arguments, environment);
    if (it->spawns) return posix_spawn(it->child, it->program, it->actions, it->attributes, it->arguments, environment);
    if (it->searches) return execvpe(it->program, it->arguments, environment);
    return execve(it->program, it->arguments, environment);
}

static int launch(struct launch it, char *const *environment)
{
    if (!WATCHING || !it.program) return really_launch(&it, environment);
    uint64_t token = note_start(it.program, it.arguments, environment == environ);
    size_t count = 0, kept = 0;
    const char *others = NULL;
    for (; environment && environment[count]; count++)
        if (starts_with(environment[count], PRELOAD)) others = environment[count] + strlen(PRELOAD);
    char *changed[count + 3], logs[LOGS_SIZE];
    char preload[sizeof PRELOAD + (others ? strlen(others) : 0) + 1 + strlen(own_file)];
    for (size_t i = 0; i < count; i++)
        if (!starts_with(environment[i], PRELOAD)) changed[kept++] = environment[i];
    char *at = stpcpy(preload, PRELOAD);
    strcpy(others ? stpcpy(stpcpy(at, others), ":") : at, own_file);
    changed[kept] = preload, changed[kept + 1] = logs, changed[kept + 2] = NULL;
    int result = really_launch(&it, describe_logs(logs, token) ? changed : environment);
    if (result) NOTE({
        emit(&(struct event){NOT_STARTED, .number = token});
        if (strchr(it.program, '/')) note_path(ACCESS, AT_FDCWD, it.program, X_OK);
    });
    return result;
}

static int on_execve(const char *path, char *const *arguments, char *const *environment)
{
    return launch((struct launch){path, arguments}, environment);
}

static int on_execvpe(const char *name, char *const *arguments, char *const *environment)
{
    return launch((struct launch){name, arguments, .searches = true}, environment);
}

static int on_execv(const char *path, char *const *arguments) { return on_execve(path, arguments, environ); }
static int on_execvp(const char *name, char *const *arguments) { return on_execvpe(name, arguments, environ); }

static int launch_listed(const char *program, const char *first, va_list rest, bool searches, bool has_environment)
{
    va_list again;
    size_t count = 1;
    va_copy(again, rest);
    for (const char *each = first; each; each = va_arg(again, char *)) count++;
    char *const *environment = has_environment ? va_arg(again, char *const *) : environ;
    va_end(again);
    char *arguments[count];
    for (size_t i = 0; i < count; i++) arguments[i] = i ? va_arg(rest, char *) : (char *)first;
    return launch((struct launch){program, arguments, searches}, environment);
}

#define LISTED(name, searches, has_environment) \
    static int on_##name(const char *program, const char *first, ...) \
    { \
        va_list rest; \
        va_start(rest, first); \
        int result = launch_listed(program, first, rest, searches, has_environment); \
        va_end(rest); \
        return result; \
    }
LISTED(execl, false, false)
LISTED(execlp, true, false)
LISTED(execle, false, true)

#define SPAWN(name, searches) \
    static int on_##name(pid_t *child, const char *program, void *actions, void *attributes, \
                         char *const *arguments, char *const *environment) \
    { \
        return launch((struct launch){program, arguments, searches, true, child, actions, attributes}, environment); \
    }
SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)

static int on_fexecve(int descriptor, char *const *arguments, char *const *environment)
{
    NOTE(note_start("a program by descriptor", arguments, false));
    return fexecve(descriptor, arguments, environment);
}

static char *put_quoted(char *at, const char *text)
{
    *at++ = '\'';
    for (; *text; text++)
        if (*text == '\'') at = stpcpy(at, "'\\''");
        else *at++ = *text;
    return stpcpy(at, "'");
}

/* system and popen start a shell from inside the C library. It is told to become a watched one. */
static char *watched_command(const char *command)
{
    char logs[LOGS_SIZE], *arguments[] = {"sh", "-c", (char *)command, NULL};
    if (!command || !describe_logs(logs, note_start("/bin/sh", arguments, true))) return NULL;
    char *changed = malloc(4 * (strlen(command) + strlen(own_file)) + sizeof logs + 128);
    if (!changed) return NULL;
    char *at = put_quoted(stpcpy(changed, "export " PRELOAD "\"${LD_PRELOAD:+$LD_PRELOAD:}\""), own_file);
    strcpy(put_quoted(stpcpy(stpcpy(stpcpy(at, " "), logs), "; exec /bin/sh -c "), command), " sh");
    return changed;
}

#define SHELL(type, name, parameters, ...) \
    static type on_##name parameters \
    { \
        char *changed = NULL; \
        NOTE(changed = watched_command(command)); \
        type result = name(changed ? changed : command, ##__VA_ARGS__); \
        int saved = errno; \
        free(changed); \
        errno = saved; \
        return result; \
    }
SHELL(int, system, (const char *command))
SHELL(FILE *, popen, (const char *command, const char *mode), mode)

AFTER(pid_t, fork, (void), (), if (result > 0) emit(&(struct event){FORK, .number = result}))

const struct hook child_hooks[] = {
    HOOK(execve), HOOK(execvpe), HOOK(execv), HOOK(execvp), HOOK(execl), HOOK(execlp), HOOK(execle),
    HOOK(fexecve), HOOK(posix_spawn), HOOK(posix_spawnp), HOOK(system), HOOK(popen), HOOK(fork), {0},
};

/* In place, as a shell takes its variables from main's third argument. Gives the logs' variable. */
static char *restore_environment(void)
{
    char *logs = NULL, **kept = environ;
    for (char **each = environ; each && *each; each++)
        if (starts_with(*each, LOGS)) logs = *each + strlen(LOGS);
    if (!logs) return NULL;
    for (char **each = environ; *each; each++) {
        char *ours = starts_with(*each, PRELOAD) ? strrchr(*each, ':') : NULL;
        if (ours) *ours = 0;
        if (ours || !(starts_with(*each, PRELOAD) || starts_with(*each, LOGS))) *kept++ = *each;
    }
    *kept = NULL;
    return logs;
}

static void find_own_file(void)
{
    Dl_info info;
    if (!dladdr(own_file, &info) || strlen(info.dli_fname) >= sizeof own_file) return;
    strcpy(own_file, info.dli_fname);
    /* The loader splits its list at these. */
    if (*own_file != '/' || strpbrk(own_file, " :$"))
        snprintf(own_file, sizeof own_file, "/proc/%d/fd/%d", getpid(), open(info.dli_fname, O_RDONLY | O_CLOEXEC));
}

__attribute__((constructor(102))) static void begin(void)
{
    int saved = errno;
    find_own_file();
    char *logs = restore_environment(), *rest, program[PATH_MAX] = "";
    if (logs) {
        uint64_t token = strtoull(strtok_r(logs, ",", &rest), NULL, 16);
        for (char *path, *its_owner; (path = strtok_r(NULL, ",", &rest)) && (its_owner = strtok_r(NULL, ",", &rest));)
            attach_to(path, strtoull(its_owner, NULL, 16));
        if (ancestor_count && readlink("/proc/self/exe", program, sizeof program - 1) > 0) {
            recording = is_preloaded = has_moved = true;
            emit(&(struct event){STARTED, program, .number = token});
            note_path(PROGRAM, AT_FDCWD, (char *)getauxval(AT_EXECFN), 0);
            note_path(PROGRAM, AT_FDCWD, program, 0);
            redirect_libraries(true);
        }
    }
    errno = saved;
}
