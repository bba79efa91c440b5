/* Hooks for the functions that take a descriptor: it may have been opened before the call. */
#include "recorder.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#define SLOTS 4096
/* Bits of a USE event's number. events.py has the same. */
enum { IS_STDIN = 1, DOES_NOT_BLOCK = 2, READS = 4, HAS_NO_NAME = 8, IS_GLANCE = 16 };
/* A read of no more than this only tells a file's format, as before HDF5 replaces one. */
#define GLANCE 8
enum use { SENDS, TAKES, GLANCES, KINDS_OF_USE };

/* For each kind of use and descriptor: who last noted it, and in which epoch. */
static _Atomic uint64_t noted[KINDS_OF_USE][SLOTS];

static uint64_t ticket(int descriptor)
{
    uint64_t now = atomic_load_explicit(&epoch, memory_order_relaxed);
    return (now << 32 ^ owner * 0x9E3779B97F4A7C15u) + descriptor + 1;
}

static void set_ticket(int descriptor, uint64_t value)
{
    for (int use = 0; use < KINDS_OF_USE; use++)
        atomic_store_explicit(&noted[use][(unsigned)descriptor % SLOTS], value, memory_order_relaxed);
}

void note_opened(int descriptor) { set_ticket(descriptor, ticket(descriptor)); }

/* Writes the name of a local socket, or nothing for one on the network. False for neither. */
static bool describe(const struct sockaddr *address, socklen_t size, char *name)
{
    *name = 0;
    if (!address || size < sizeof address->sa_family) return false;
    if (address->sa_family == AF_INET || address->sa_family == AF_INET6) return true;
    if (address->sa_family != AF_UNIX || size <= offsetof(struct sockaddr_un, sun_path)) return false;
    size_t length = (size < sizeof(struct sockaddr_un) ? size : sizeof(struct sockaddr_un)) - offsetof(struct sockaddr_un, sun_path);
    memcpy(name, ((struct sockaddr_un *)address)->sun_path, length);
    name[length] = 0;
    if (!*name) *name = '@';
    return true;
}

static bool has_name(int descriptor, char *name)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    if (!getpeername(descriptor, (void *)&address, &size) && describe((void *)&address, size, name)) return true;
    size = sizeof address;
    return !getsockname(descriptor, (void *)&address, &size) && describe((void *)&address, size, name);
}

__attribute__((noinline)) static void note_first_use(int descriptor, enum use use)
{
    bool reads = use != SENDS;
    char path[PATH_MAX] = "";
    struct stat found;
    if (fstat(descriptor, &found) || !(found.st_mode & S_IFMT)) return; /* Such as an eventfd. */
    if (!reads && (!S_ISSOCK(found.st_mode) || descriptor <= STDERR_FILENO)) return;
    int flags = fcntl(descriptor, F_GETFL);
    if (reads && (flags & O_ACCMODE) == O_WRONLY) return;
    struct event event = {USE, path, .status = status_of(&found)};
    /* subprocess.DEVNULL is open for writing too, and a shell's "< /dev/null" is not. */
    bool is_given_nothing = S_ISCHR(found.st_mode) && (flags & O_ACCMODE) == O_RDWR && !isatty(descriptor);
    event.number = (!descriptor && !is_given_nothing ? IS_STDIN : 0) | (flags & O_NONBLOCK ? DOES_NOT_BLOCK : 0) | (reads ? READS : 0);
    if (use == GLANCES) event.number |= IS_GLANCE;
    if (S_ISSOCK(found.st_mode) ? !has_name(descriptor, path) : !found.st_nlink || !path_of_descriptor(descriptor, path) || *path != '/')
        event.number |= HAS_NO_NAME;
    emit(&event);
    if (S_ISSOCK(found.st_mode) && !(event.number & HAS_NO_NAME)) note_place_soon();
}

static void note_use(int descriptor, enum use use)
{
    if (descriptor < 0) return;
    _Atomic uint64_t *slot = &noted[use][descriptor % SLOTS];
    if (atomic_load_explicit(slot, memory_order_relaxed) == ticket(descriptor)) return;
    note_first_use(descriptor, use);
    atomic_store_explicit(slot, ticket(descriptor), memory_order_relaxed);
}

__attribute__((noinline)) static void note_path_of(int descriptor, const struct stat *found)
{
    char path[PATH_MAX];
    if (path_of_descriptor(descriptor, path)) emit(&(struct event){DESCRIBED, path, .status = status_of(found)});
}

static void note_described(int descriptor, const struct stat *found)
{
    uint64_t noted_for = atomic_load_explicit(&noted[TAKES][descriptor % SLOTS], memory_order_relaxed);
    if (S_ISREG(found->st_mode) && found->st_nlink && noted_for != ticket(descriptor)) note_path_of(descriptor, found);
}

static void note_address(const struct sockaddr *address, socklen_t size)
{
    char name[sizeof(struct sockaddr_un) + 1];
    if (!describe(address, size, name)) return;
    emit(&(struct event){CONNECT, name});
    note_place_soon();
}

static void note_pipe(const int *ends)
{
    struct stat found;
    for (int i = 0; i < 2; i++)
        if (!fstat(ends[i], &found)) emit(&(struct event){PIPE, .status = status_of(&found)});
}

#define BEFORE(type, name, parameters, arguments, statement) \
    static type on_##name parameters { NOTE(statement); return name arguments; }
#define READER(type, name, parameters, arguments) BEFORE(type, name, parameters, arguments, note_use(from, TAKES))
#define STREAM_READER(type, name, parameters, arguments) \
    BEFORE(type, name, parameters, arguments, note_use(fileno_unlocked(from), TAKES))

BEFORE(ssize_t, read, (int from, void *into, size_t size), (from, into, size), note_use(from, size <= GLANCE ? GLANCES : TAKES))
BEFORE(ssize_t, pread, (int from, void *into, size_t size, off_t at), (from, into, size, at), note_use(from, size <= GLANCE ? GLANCES : TAKES))
READER(ssize_t, readv, (int from, const struct iovec *into, int count), (from, into, count))
READER(ssize_t, preadv, (int from, const struct iovec *into, int count, off_t at), (from, into, count, at))
READER(ssize_t, recv, (int from, void *into, size_t size, int flags), (from, into, size, flags))
READER(ssize_t, recvfrom, (int from, void *into, size_t size, int flags, void *peer, socklen_t *length), (from, into, size, flags, (struct sockaddr *)peer, length))
READER(ssize_t, recvmsg, (int from, struct msghdr *message, int flags), (from, message, flags))
READER(ssize_t, sendfile, (int to, int from, off_t *at, size_t size), (to, from, at, size))
READER(int, accept4, (int from, void *peer, socklen_t *length, int flags), (from, (struct sockaddr *)peer, length, flags))
STREAM_READER(size_t, fread, (void *into, size_t size, size_t count, FILE *from), (into, size, count, from))
#undef fread_unlocked
STREAM_READER(size_t, fread_unlocked, (void *into, size_t size, size_t count, FILE *from), (into, size, count, from))
STREAM_READER(char *, fgets, (char *into, int size, FILE *from), (into, size, from))
STREAM_READER(ssize_t, getdelim, (char **line, size_t *size, int end, FILE *from), (line, size, end, from))
STREAM_READER(ssize_t, getline, (char **line, size_t *size, FILE *from), (line, size, from))
STREAM_READER(int, __uflow, (FILE *from), (from))
STREAM_READER(int, fgetc, (FILE *from), (from))
size_t __fread_chk(void *, size_t, size_t, size_t, FILE *);
size_t __fread_unlocked_chk(void *, size_t, size_t, size_t, FILE *);
ssize_t __read_chk(int, void *, size_t, size_t);
STREAM_READER(size_t, __fread_chk, (void *into, size_t room, size_t size, size_t count, FILE *from), (into, room, size, count, from))
STREAM_READER(size_t, __fread_unlocked_chk, (void *into, size_t room, size_t size, size_t count, FILE *from), (into, room, size, count, from))
READER(ssize_t, __read_chk, (int from, void *into, size_t size, size_t room), (from, into, size, room))

BEFORE(void *, mmap, (void *at, size_t size, int access, int flags, int from, off_t offset), (at, size, access, flags, from, offset),
       if (!(flags & MAP_ANONYMOUS)) note_use(from, TAKES))
AFTER(int, fstat, (int from, struct stat *found), (from, found), if (!result) note_described(from, found))
static int on___fxstat(int version, int from, struct stat *found) { return on_fstat(from, found); }

BEFORE(ssize_t, write, (int to, const void *bytes, size_t size), (to, bytes, size), note_use(to, SENDS))
BEFORE(ssize_t, send, (int to, const void *bytes, size_t size, int flags), (to, bytes, size, flags), note_use(to, SENDS))
BEFORE(ssize_t, sendmsg, (int to, const struct msghdr *message, int flags), (to, message, flags), note_use(to, SENDS))
AFTER(ssize_t, sendto, (int to, const void *bytes, size_t size, int flags, const struct sockaddr *peer, socklen_t length), (to, bytes, size, flags, peer, length), note_use(to, SENDS))
/* A server that is down may be up next time, so a failure counts too. */
AFTER(int, connect, (int to, const struct sockaddr *peer, socklen_t length), (to, peer, length), if (!result || errno != EFAULT) note_address(peer, length))
AFTER(int, getaddrinfo, (const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found), (host, service, hints, found),
      if (host && result && !(hints && hints->ai_flags & AI_NUMERICHOST)) note_address(&(struct sockaddr){AF_INET}, sizeof(struct sockaddr)))

/* SQLite answers from memory while its shared index says that it may, and only takes a lock. */
BEFORE(int, fcntl, (int from, int command, void *argument), (from, command, argument), if (command == F_SETLK) note_use(from, TAKES))

AFTER(int, pipe, (int *ends), (ends), if (!result) note_pipe(ends))
AFTER(int, pipe2, (int *ends, int flags), (ends, flags), if (!result) note_pipe(ends))
AFTER(int, socketpair, (int domain, int type, int protocol, int *ends), (domain, type, protocol, ends), if (!result) note_pipe(ends))

/* Whoever closes it, the number will stand for something else. */
#define FORGET(descriptor) if (recording) set_ticket(descriptor, 0)
static int on_close(int descriptor) { FORGET(descriptor); return close(descriptor); }
static int on_fclose(FILE *stream) { int saved = errno; FORGET(fileno_unlocked(stream)); errno = saved; return fclose(stream); }
static int on_dup2(int old, int replaced) { FORGET(replaced); return dup2(old, replaced); }
static int on_dup3(int old, int replaced, int flags) { FORGET(replaced); return dup3(old, replaced, flags); }

const struct hook stream_hooks[] = {
    HOOK(read), HOOK(__read_chk), HOOK64(pread), HOOK(readv), HOOK64(preadv), HOOK(recv),
    HOOK(recvfrom), HOOK(recvmsg), HOOK64(sendfile), HOOK(accept4), HOOK(fread), HOOK(fread_unlocked),
    HOOK(__fread_chk), HOOK(__fread_unlocked_chk), HOOK(fgets), HOOK(getdelim),
    {"__getdelim", on_getdelim}, HOOK(getline), HOOK(__uflow), HOOK(fgetc), {"getc", on_fgetc},
    HOOK64(mmap), HOOK64(fstat), HOOK64(__fxstat), HOOK(write), HOOK(send), HOOK(sendmsg), HOOK(sendto),
    HOOK64(fcntl), HOOK(connect), HOOK(getaddrinfo), HOOK(pipe), HOOK(pipe2), HOOK(socketpair), HOOK(close),
    HOOK(fclose), HOOK(dup2), HOOK(dup3), {0},
};
