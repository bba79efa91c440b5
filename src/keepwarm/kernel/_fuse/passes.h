/* What a fused function's loops and the code that runs them both see. */

enum { KW_BLOCK = 256, KW_OPERANDS = KW_ARRAYS + KW_RESULTS };

/* A reduction under way. Its terms come in rows of `width`, and `rows` rows make a row of totals. */
typedef struct {
    char *totals;
    int64_t rows, width, rows_left, column;
    uint64_t blocks;
    _Alignas(16) char levels[64 * 16]; /* For each bit of `blocks`, the total of that many. */
} kw_tally;

typedef struct {
    /* Works on at most KW_BLOCK adjacent elements of each input and output. */
    int (*strip)(int64_t count, char *const *data, const kw_numbers *numbers, kw_error *report);
    int inputs, outputs;
    int types[KW_OPERANDS], sizes[KW_OPERANDS];
    int64_t fewest_for_threads;
    int64_t block; /* How many elements to give to `strip`. It divides KW_BLOCK. */
    /* For a reduction, whose one output is its terms. */
    void (*fold)(kw_tally *tally, const void *terms, int64_t count);
    void (*finish)(int64_t count, int64_t terms, void *totals, void *results);
    int result_type;
} kw_pass;

extern const kw_pass kw_passes[];
