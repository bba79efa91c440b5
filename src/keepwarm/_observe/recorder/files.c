/* Hooks for the functions that take a path. */
#include "recorder.h"

#include <dirent.h>
#include <ftw.h>
#include <glob.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <time.h>

#define NANOSECONDS(time) ((time).tv_sec * INT64_C(1000000000) + (time).tv_nsec)
/* A file's times tick more slowly than the clock, so they may not show a second write. */
#define UNSETTLED_NANOSECONDS 20000000
#define LARGEST_CHECKSUMMED (1 << 20)
/* Beside open's flags: the C library will do the reading, where no hook is. */
#define IS_STREAM (1 << 30)

struct status status_of(const struct stat *found)
{
    return (struct status){found->st_dev, found->st_ino, found->st_size,
                           NANOSECONDS(found->st_mtim), NANOSECONDS(found->st_ctim), found->st_mode};
}

bool path_of_descriptor(int descriptor, char *path)
{
    char link[32] = "/proc/self/fd/", digits[12];
    size_t count = 0, at = strlen(link);
    for (unsigned rest = descriptor; rest || !count; rest /= 10) digits[count++] = '0' + rest % 10;
    while (count) link[at++] = digits[--count];
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return length > 0;
}

/* Kept apart, so that the usual event does not need the buffer's room on the stack. */
__attribute__((noinline)) static void emit_with_folder(int folder, struct event event)
{
    char base[PATH_MAX];
    bool is_known = folder == AT_FDCWD ? !!getcwd(base, sizeof base) : path_of_descriptor(folder, base);
    event.detail = base;
    if (is_known) emit(&event);
    else if (event.status.mode) emit(&(struct event){OVERFLOW});
}

/* A relative path comes with its folder, unless that is the call's working folder. */
void emit_at(int folder, struct event event)
{
    if (!event.text || strnlen(event.text, PATH_MAX) == PATH_MAX) return;
    if (*event.text == '/' || (folder == AT_FDCWD && !has_moved)) emit(&event);
    else emit_with_folder(folder, event);
}

void note_path(enum kind kind, int folder, const char *path, int64_t number)
{
    struct stat found;
    struct event event = {kind, path, .number = number};
    if (!fstatat(folder, path, &found, kind == LINK ? AT_SYMLINK_NOFOLLOW : 0)) event.status = status_of(&found);
    emit_at(folder, event);
}

int64_t checksum_of_file(int descriptor)
{
    char chunk[4096];
    uint64_t sum = 0;
    ssize_t length;
    for (off_t at = 0; at <= LARGEST_CHECKSUMMED && (length = pread(descriptor, chunk, sizeof chunk, at)) > 0; at += length)
        sum = hash(sum, chunk, length);
    return sum | 1;
}

/* Of the names, in any order. */
int64_t checksum_of_folder(int folder, const char *path)
{
    _Alignas(struct dirent64) char chunk[4096];
    int descriptor = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) return 0;
    uint64_t sum = 0;
    for (long length; (length = syscall(SYS_getdents64, descriptor, chunk, sizeof chunk)) > 0;)
        for (long at = 0; at < length; at += ((struct dirent64 *)(chunk + at))->d_reclen) {
            const char *name = ((struct dirent64 *)(chunk + at))->d_name;
            if (strcmp(name, "__pycache__")) sum += hash(1, name, strlen(name));
        }
    close(descriptor);
    return sum | 1;
}

static bool is_unsettled(const struct stat *found)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return NANOSECONDS(now) - NANOSECONDS(found->st_ctim) < UNSETTLED_NANOSECONDS;
}

/* Ask before opening: O_CREAT does not tell whether it made the file. */
static bool will_create(int folder, const char *path, int flags)
{
    bool is_missing = false;
    if (flags & O_CREAT && (flags & O_EXCL || !(flags & O_TRUNC))) NOTE(is_missing = path && faccessat(folder, path, F_OK, 0));
    return is_missing;
}

static void note_open(int folder, const char *path, int flags, bool is_new, int descriptor)
{
    struct stat found;
    if (descriptor < 0 && errno == EFAULT) return;
    if (descriptor < 0 || fstat(descriptor, &found)) {
        bool reads = (flags & O_ACCMODE) == O_RDONLY && !(flags & (O_CREAT | O_PATH));
        bool is_pythons = flags & O_CLOEXEC && !(flags & IS_STREAM);
        note_path(reads && errno != EISDIR ? READ : STAT, folder, path, errno == ENOENT && is_pythons);
        return;
    }
    /* Once the file is there, the same call fails. */
    if (flags & O_EXCL && is_new) emit_at(folder, (struct event){STAT, path});
    struct event event = {READ, path, .status = status_of(&found)};
    if (flags & O_PATH || S_ISDIR(found.st_mode)) event.kind = STAT;
    else if (flags & O_APPEND && (flags & O_ACCMODE) == O_WRONLY) event.kind = APPEND, event.number = is_new;
    else if (is_new || flags & O_TRUNC || (flags & O_ACCMODE) == O_WRONLY) event.kind = WRITE;
    else if (S_ISREG(found.st_mode) && found.st_size <= LARGEST_CHECKSUMMED && is_unsettled(&found) && !(flags & (O_DIRECT | O_RDWR)))
        event.number = checksum_of_file(descriptor);
    /* HDF5 opens a file just to see that it may replace it. A USE event will tell. */
    bool may_not_read = event.kind == READ && !(flags & IS_STREAM) && !is_preloaded && (flags & O_RDWR || !(flags & O_CLOEXEC));
    if (may_not_read) event.kind = MAY_READ;
    if ((flags & O_TMPFILE) != O_TMPFILE) emit_at(folder, event);
    if (!may_not_read) note_opened(descriptor);
}

static int open_in(int folder, const char *path, int flags, mode_t mode)
{
    bool is_new = will_create(folder, path, flags);
    int descriptor = folder == AT_FDCWD ? open(path, flags, mode) : openat(folder, path, flags, mode);
    NOTE(note_open(folder, path, flags, is_new, descriptor));
    return descriptor;
}

/* On both architectures a variadic int arrives where a fixed one would. */
static int on_open(const char *path, int flags, mode_t mode) { return open_in(AT_FDCWD, path, flags, mode); }
static int on_creat(const char *path, mode_t mode) { return on_open(path, O_CREAT | O_WRONLY | O_TRUNC, mode); }

static int flags_for(const char *mode)
{
    int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    return access | (*mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT | O_APPEND : 0);
}

static FILE *open_stream(const char *path, const char *mode, FILE *replaced)
{
    bool is_new = WATCHING && will_create(AT_FDCWD, path, flags_for(mode));
    FILE *stream = replaced ? freopen(path, mode, replaced) : fopen(path, mode);
    if (path) NOTE(note_open(AT_FDCWD, path, flags_for(mode) | IS_STREAM, is_new, stream ? fileno(stream) : -1));
    return stream;
}

static FILE *on_fopen(const char *path, const char *mode) { return open_stream(path, mode, NULL); }

static void note_shared_memory(const char *name, int flags, int descriptor)
{
    char path[NAME_MAX + 16] = "/dev/shm/";
    strncat(path, name + (*name == '/'), NAME_MAX);
    note_open(AT_FDCWD, path, flags, flags & O_CREAT, descriptor);
}

#define MADE(descriptor) if (descriptor >= 0) note_open(AT_FDCWD, path, O_RDWR, true, descriptor)
AFTER(int, shm_open, (const char *name, int flags, mode_t mode), (name, flags, mode), note_shared_memory(name, flags, result))
AFTER(int, mkstemp, (char *path), (path), MADE(result))
AFTER(int, mkostemp, (char *path, int flags), (path, flags), MADE(result))
AFTER(int, mkstemps, (char *path, int suffix), (path, suffix), MADE(result))
AFTER(int, mkostemps, (char *path, int suffix, int flags), (path, suffix, flags), MADE(result))
AFTER(char *, mkdtemp, (char *path), (path), if (result) note_path(MAKE_FOLDER, AT_FDCWD, path, true))

static void note_status(int folder, const char *path, int flags, struct status status)
{
    if (!status.mode && errno == EFAULT) return;
    if (!path || !*path) return;
    emit_at(folder, (struct event){flags & AT_SYMLINK_NOFOLLOW ? LINK : STAT, path, .status = status});
}

#define FOUND (result ? (struct status){0} : status_of(found))
AFTER(int, stat, (const char *path, struct stat *found), (path, found), note_status(AT_FDCWD, path, 0, FOUND))
AFTER(int, lstat, (const char *path, struct stat *found), (path, found), note_status(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, FOUND))
AFTER(int, fstatat, (int folder, const char *path, struct stat *found, int flags), (folder, path, found, flags), note_status(folder, path, flags, FOUND))
/* Libraries that were built before glibc 2.33 call these. */
static int on___xstat(int version, const char *path, struct stat *found) { return on_stat(path, found); }
static int on___lxstat(int version, const char *path, struct stat *found) { return on_lstat(path, found); }
static int on___fxstatat(int version, int folder, const char *path, struct stat *found, int flags)
{
    return on_fstatat(folder, path, found, flags);
}

static int on_statx(int folder, const char *path, int flags, unsigned mask, void *found)
{
    int result = syscall(SYS_statx, folder, path, flags, mask, found);
    struct stat again;
    if (path && *path && (!result || errno != EFAULT))
        NOTE(note_status(folder, path, flags, fstatat(folder, path, &again, flags & AT_SYMLINK_NOFOLLOW) ? (struct status){0} : status_of(&again)));
    return result;
}

static void note_access(int folder, const char *path, int mode)
{
    if (path) note_path(mode == F_OK ? STAT : ACCESS, folder, path, mode);
}

static void note_resolved(const char *path)
{
    if (!path) return;
    if (*path != '/') emit(&(struct event){WORKING_FOLDER});
    note_path(LINK, AT_FDCWD, path, 0);
}

AFTER(int, access, (const char *path, int mode), (path, mode), note_access(AT_FDCWD, path, mode))
AFTER(int, eaccess, (const char *path, int mode), (path, mode), note_access(AT_FDCWD, path, mode))
AFTER(int, faccessat, (int folder, const char *path, int mode, int flags), (folder, path, mode, flags), note_access(folder, path, mode))
AFTER(ssize_t, readlink, (const char *path, char *target, size_t size), (path, target, size), note_path(LINK, AT_FDCWD, path, 0))
AFTER(ssize_t, readlinkat, (int folder, const char *path, char *target, size_t size), (folder, path, target, size), note_path(LINK, folder, path, 0))
AFTER(char *, realpath, (const char *path, char *resolved), (path, resolved), note_resolved(path))
static char *on_canonicalize_file_name(const char *path) { return on_realpath(path, NULL); }

/* Before the listing, so that a change in between shows later. */
static void note_listing(int folder, const char *path) { note_path(LIST, folder, path, checksum_of_folder(folder, path)); }

static DIR *on_opendir(const char *path) { NOTE(note_listing(AT_FDCWD, path)); return opendir(path); }
static DIR *on_fdopendir(int descriptor) { NOTE(note_listing(descriptor, ".")); return fdopendir(descriptor); }

static int on_scandir(const char *path, struct dirent ***names, void *filter, void *compare)
{
    NOTE(note_listing(AT_FDCWD, path));
    return scandir(path, names, filter, compare);
}

/* These open and list from inside the C library, where no hook is. */
AFTER(int, glob, (const char *pattern, int flags, void *on_error, glob_t *found), (pattern, flags, on_error, found), note_path(PATTERN, AT_FDCWD, pattern, 0))
AFTER(int, ftw, (const char *path, void *visit, int most), (path, visit, most), note_path(TREE, AT_FDCWD, path, 0))
AFTER(int, nftw, (const char *path, void *visit, int most, int flags), (path, visit, most, flags), note_path(TREE, AT_FDCWD, path, 0))

static void note_removal(int folder, const char *path, int result)
{
    if (!result || errno == ENOENT) emit_at(folder, (struct event){REMOVE, path});
}

static void note_move(int folder, const char *path, int new_folder, const char *new_path)
{
    emit_at(folder, (struct event){MOVE_FROM, path});
    note_path(MOVE_TO, new_folder, new_path, 0);
}

static int on_renameat2(int folder, const char *path, int new_folder, const char *new_path, unsigned flags)
{
    int result = syscall(SYS_renameat2, folder, path, new_folder, new_path, flags);
    if (!result) NOTE(note_move(folder, path, new_folder, new_path));
    return result;
}

static void note_link(int folder, const char *path, int new_folder, const char *new_path)
{
    note_path(READ, folder, path, 0);
    note_path(WRITE, new_folder, new_path, 0);
}

AFTER(int, mkdir, (const char *path, mode_t mode), (path, mode), note_path(MAKE_FOLDER, AT_FDCWD, path, !result))
AFTER(int, mkdirat, (int folder, const char *path, mode_t mode), (folder, path, mode), note_path(MAKE_FOLDER, folder, path, !result))
AFTER(int, unlink, (const char *path), (path), note_removal(AT_FDCWD, path, result))
AFTER(int, remove, (const char *path), (path), note_removal(AT_FDCWD, path, result))
AFTER(int, rmdir, (const char *path), (path), note_removal(AT_FDCWD, path, result))
AFTER(int, unlinkat, (int folder, const char *path, int flags), (folder, path, flags), note_removal(folder, path, result))
AFTER(int, rename, (const char *path, const char *to), (path, to), if (!result) note_move(AT_FDCWD, path, AT_FDCWD, to))
AFTER(int, renameat, (int folder, const char *path, int into, const char *to), (folder, path, into, to), if (!result) note_move(folder, path, into, to))
AFTER(int, link, (const char *path, const char *to), (path, to), if (!result) note_link(AT_FDCWD, path, AT_FDCWD, to))
AFTER(int, linkat, (int folder, const char *path, int into, const char *to, int flags), (folder, path, into, to, flags), if (!result) note_link(folder, path, into, to))
AFTER(int, symlink, (const char *target, const char *path), (target, path), if (!result) note_path(MAKE_FOLDER, AT_FDCWD, path, false))
AFTER(int, symlinkat, (const char *target, int folder, const char *path), (target, folder, path), if (!result) note_path(MAKE_FOLDER, folder, path, false))
AFTER(int, truncate, (const char *path, off_t size), (path, size), if (!result) note_path(WRITE, AT_FDCWD, path, 0))

static int on_chdir(const char *path)
{
    NOTE(note_path(STAT, AT_FDCWD, path, 0));
    has_moved = true;
    return chdir(path);
}

static int on_fchdir(int descriptor) { has_moved = true; return fchdir(descriptor); }
AFTER(char *, getcwd, (char *buffer, size_t size), (buffer, size), emit(&(struct event){WORKING_FOLDER}))

/* Rust and libuv ask for newer system calls by number. */
static long on_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    if (number == SYS_statx) return on_statx(a, (char *)b, c, d, (void *)e);
    if (number == SYS_openat) return open_in(a, (char *)b, c, d);
    if (number == SYS_renameat2) return on_renameat2(a, (char *)b, c, (char *)d, e);
    long result = syscall(number, a, b, c, d, e, f);
#ifdef SYS_openat2
    if (number == SYS_openat2 && (result >= 0 || errno == ENOENT)) NOTE(note_open(a, (char *)b, *(uint64_t *)c, false, result));
#endif
    return result;
}

const struct hook file_hooks[] = {
    HOOK64(open), {"__open_2", on_open}, {"__open64_2", on_open}, HOOK64(creat),
    {"openat", open_in}, {"openat64", open_in}, {"__openat_2", open_in}, {"__openat64_2", open_in},
    HOOK64(fopen), {"freopen", open_stream}, {"freopen64", open_stream}, HOOK(shm_open),
    HOOK64(mkstemp), HOOK64(mkostemp), HOOK64(mkstemps), HOOK64(mkostemps), HOOK(mkdtemp),
    HOOK64(stat), HOOK64(lstat), HOOK64(fstatat), HOOK64(__xstat), HOOK64(__lxstat),
    HOOK64(__fxstatat), HOOK(statx), HOOK(access), HOOK(eaccess), {"euidaccess", on_eaccess},
    HOOK(faccessat), HOOK(readlink), HOOK(readlinkat), HOOK(realpath), {"__realpath_chk", on_realpath},
    HOOK(canonicalize_file_name), HOOK(opendir), HOOK(fdopendir), HOOK64(scandir), HOOK64(glob),
    HOOK64(ftw), HOOK64(nftw), HOOK(mkdir), HOOK(mkdirat), HOOK(unlink), HOOK(remove), HOOK(rmdir),
    HOOK(unlinkat), HOOK(rename), HOOK(renameat), HOOK(renameat2), HOOK(link), HOOK(linkat),
    HOOK(symlink), HOOK(symlinkat), HOOK64(truncate), HOOK(chdir), HOOK(fchdir), HOOK(getcwd),
    HOOK(syscall), {0},
};
