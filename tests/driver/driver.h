/* The scripted driver: a real ICD for what real drivers cannot be made to do. */
#include <stdint.h>

#define MAX_ARGS 16

/* When it is set, it answers the next call of the function that `scripted_name` names. */
typedef uint64_t (*script)(const uint64_t *args);

/* Every handle starts with the dispatch table, as loaders require. */
struct object {
    void **dispatch;
    uint64_t properties, stamps[4], ends;
    int references;
};
