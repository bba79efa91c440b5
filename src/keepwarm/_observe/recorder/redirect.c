/* Points each loaded library's addresses of C functions at the hooks.
 *
 * Nothing is put back, which would be unsafe after a dlclose. An idle hook costs one branch.
 */
#include "recorder.h"

#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <sys/mman.h>

#ifdef __x86_64__
#define HOLDS_ADDRESS(type) (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64)
#else
#define HOLDS_ADDRESS(type) \
    (type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64)
#endif
#define TABLE_SIZE 1024
#define MOST_LIBRARIES 16384

struct library { char *name; ElfW(Addr) base; const ElfW(Phdr) *headers; int header_count; };
struct survey { struct library *found; size_t count; uint64_t loads, unloads; bool failed; };

static const struct hook *table[TABLE_SIZE];
static _Atomic uintptr_t done[MOST_LIBRARIES];
static _Atomic uint64_t loads_seen, unloads_seen;
static atomic_flag writing = ATOMIC_FLAG_INIT;

static const struct hook **place_of(const char *name)
{
    size_t at = hash(0, name, strnlen(name, 24)) % TABLE_SIZE;
    while (table[at] && strcmp(table[at]->name, name)) at = (at + 1) % TABLE_SIZE;
    return &table[at];
}

/* Whoever loads a library asks for a symbol before running it. Hooking dlopen instead would
 * change whose search path applies. */
static void *on_dlsym(void *handle, const char *name)
{
    if (recording) {
        int saved = errno;
        redirect_libraries(true);
        errno = saved;
    }
    const struct hook *hook = handle == RTLD_NEXT ? NULL : *place_of(name);
    if (hook && dlsym(RTLD_DEFAULT, name) == dlsym(handle, name) && dlsym(handle, name))
        return hook->replacement;
    return dlsym(handle, name); /* A tail call, as dlsym goes by its caller's address. */
}

static const struct hook loader_hooks[] = {HOOK(dlsym), {0}};

__attribute__((constructor(101))) static void fill_table(void)
{
    const struct hook *lists[] = {file_hooks, stream_hooks, process_hooks, child_hooks, loader_hooks};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const struct hook *hook = lists[i]; hook->name; hook++) *place_of(hook->name) = hook;
}

static const ElfW(Phdr) *segment_at(const struct library *library, uintptr_t address, unsigned type)
{
    for (int i = 0; i < library->header_count; i++) {
        const ElfW(Phdr) *header = &library->headers[i];
        if (header->p_type == type && address - library->base - header->p_vaddr < header->p_memsz)
            return header;
    }
    return NULL;
}

static bool write_slot(const struct library *library, void **slot, void *value)
{
    const ElfW(Phdr) *segment = segment_at(library, (uintptr_t)slot, PT_LOAD);
    const ElfW(Phdr) *sealed = segment_at(library, (uintptr_t)slot, PT_GNU_RELRO);
    if (!segment || !(segment->p_flags & PF_W) || (uintptr_t)slot % sizeof *slot) return true;
    uintptr_t size = getpagesize(), page = (uintptr_t)slot & -size;
    /* The loader seals whole pages only. */
    bool is_sealed = sealed && page + size <= library->base + sealed->p_vaddr + sealed->p_memsz;
    while (atomic_flag_test_and_set(&writing)) sched_yield();
    bool can_write = !is_sealed || !mprotect((void *)page, size, PROT_READ | PROT_WRITE);
    if (can_write) __atomic_store_n(slot, value, __ATOMIC_RELAXED);
    if (can_write && is_sealed) mprotect((void *)page, size, PROT_READ);
    atomic_flag_clear(&writing);
    return can_write;
}

void forget_redirection_lock(void) { atomic_flag_clear(&writing); }

static bool redirect(const struct library *library)
{
    uintptr_t tags[DT_NUM] = {0}, relative = 0;
    for (int i = 0; i < library->header_count; i++)
        if (library->headers[i].p_type == PT_DYNAMIC)
            for (ElfW(Dyn) *at = (void *)(library->base + library->headers[i].p_vaddr); at->d_tag; at++) {
                if (at->d_tag > 0 && at->d_tag < DT_NUM) tags[at->d_tag] = at->d_un.d_val;
                if (at->d_tag == DT_RELACOUNT) relative = at->d_un.d_val;
            }
    /* The loader leaves these as offsets where the section is read-only. */
    int addresses[] = {DT_SYMTAB, DT_STRTAB, DT_JMPREL, DT_RELA};
    for (int i = 0; i < 4; i++)
        if (tags[addresses[i]] && tags[addresses[i]] < library->base) tags[addresses[i]] += library->base;
    const ElfW(Sym) *symbols = (void *)tags[DT_SYMTAB];
    /* Relative entries come first and name no symbol. They are most of a large library's. */
    struct { const ElfW(Rela) *entries; size_t first, bytes; } lists[] = {
        {(void *)tags[DT_JMPREL], 0, tags[DT_PLTRELSZ]},
        {(void *)tags[DT_RELA], relative, tags[DT_RELASZ]},
    };
    bool whole = true;
    for (int list = 0; list < 2; list++)
        for (size_t i = lists[list].first; i < lists[list].bytes / sizeof(ElfW(Rela)); i++) {
            const ElfW(Rela) *entry = &lists[list].entries[i];
            const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
            if (!HOLDS_ADDRESS(ELF64_R_TYPE(entry->r_info)) || entry->r_addend) continue;
            if (symbol->st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT) continue;
            const struct hook *hook = *place_of((char *)tags[DT_STRTAB] + symbol->st_name);
            void **slot = (void **)(library->base + entry->r_offset), *now;
            if (!hook) continue;
            memcpy(&now, slot, sizeof now);
            if (now && now != hook->replacement) whole &= write_slot(library, slot, hook->replacement);
        }
    return whole;
}

static _Atomic uintptr_t *mark_of(const struct library *library)
{
    uintptr_t key = (uintptr_t)library->headers;
    size_t at = hash(0, &key, sizeof key) % MOST_LIBRARIES;
    for (int tries = 0; tries < 64 && done[at] && done[at] != key; tries++) at = (at + 1) % MOST_LIBRARIES;
    return &done[at];
}

static bool is_left_alone(const struct library *library)
{
    const char *names[] = {"linux-vdso", "/ld-linux", "/libc.so", "/libc-2", "/libasan", "/libtsan"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strstr(library->name, names[i])) return true;
    return segment_at(library, (uintptr_t)redirect_libraries, PT_LOAD);
}

static int list_new(struct dl_phdr_info *info, size_t size, void *state)
{
    struct survey *survey = state;
    survey->loads = info->dlpi_adds, survey->unloads = info->dlpi_subs;
    if (survey->loads == loads_seen) return 1;
    /* Another library may now lie where an old one did. */
    if (atomic_exchange(&unloads_seen, survey->unloads) != survey->unloads)
        for (size_t i = 0; i < MOST_LIBRARIES; i++) atomic_store_explicit(&done[i], 0, memory_order_relaxed);
    struct library each = {(char *)info->dlpi_name, info->dlpi_addr, info->dlpi_phdr, info->dlpi_phnum};
    if (*mark_of(&each) == (uintptr_t)each.headers || is_left_alone(&each)) return 0;
    struct library *grown = realloc(survey->found, (survey->count + 1) * sizeof each);
    if (grown) survey->found = grown;
    if (!grown || !(each.name = strdup(each.name))) return survey->failed = true;
    survey->found[survey->count++] = each;
    return 0;
}

void redirect_libraries(bool report)
{
    static __thread bool is_inside __attribute__((tls_model("initial-exec")));
    if (is_inside) return; /* An allocator may ask for a symbol. */
    is_inside = true;
    struct survey survey = {0};
    bool is_starting = is_preloaded && !loads_seen;
    uint64_t unloads_before = unloads_seen;
    dl_iterate_phdr(list_new, &survey);
    for (size_t i = 0; i < survey.count; i++) {
        struct library *library = &survey.found[i];
        /* This waits for a thread that is still relocating it, and keeps it loaded. */
        bool needs_pin = *library->name && !is_starting;
        void *pin = needs_pin ? dlopen(library->name, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        struct link_map *map = NULL;
        if (!needs_pin || (pin && !dlinfo(pin, RTLD_DI_LINKMAP, &map) && map->l_addr == library->base)) {
            if (redirect(library)) *mark_of(library) = (uintptr_t)library->headers;
            else survey.failed = true;
            /* After an unload all are listed again. The new one is the last. */
            bool is_new = survey.unloads == unloads_before || i + 1 == survey.count;
            if (report && is_new && *library->name) NOTE(note_path(LIBRARY, AT_FDCWD, library->name, 0));
        }
        if (pin) dlclose(pin);
        free(library->name);
    }
    free(survey.found);
    if (survey.failed) emit(&(struct event){OVERFLOW});
    else loads_seen = survey.loads;
    is_inside = false;
}
