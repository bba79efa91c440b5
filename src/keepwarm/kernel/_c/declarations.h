/* What a kernel sees of the extension around it. */

typedef struct kw_host kw_host;
typedef struct { const kw_host *host; int64_t values[2]; } kw_error;
typedef int kw_task(void *shared, int piece, int64_t first, int64_t last, kw_error *report);

int kw_parallel(kw_task *task, void *shared, int64_t start, int64_t stop, kw_error *report);
void kw_print(kw_error *report, int count, const int64_t *words);
struct kw_block;
bool kw_ask(kw_error *report, int number, int count, const int64_t *words, struct kw_block **owner, int64_t *found);
typedef struct { void (*run)(char **, const intptr_t *, const intptr_t *, void *); void *data; } kw_loop;
extern kw_loop kw_loops[];
void kw_advise(void *memory, size_t size);

#define KW_ADVISE kw_advise
#define KW_OPENMP_SIMD

static inline __attribute__((cold)) int kw_fail(kw_error *report, int number, int64_t first, int64_t second)
{
    report->values[0] = first;
    report->values[1] = second;
    return number;
}
