/* The sanitizer's kernels. Each result is RESULT_WORDS words, of which the first shows that the kernel has run. */

#define GUARD_WORDS (GUARD_BYTES / 4)

/* A bijection, so that a change in one word always changes a sum. */
uint scramble(uint x)
{
    x = (x ^ (x >> 16)) * 0x7feb352du;
    x = (x ^ (x >> 15)) * 0x846ca68bu;
    return x ^ (x >> 16);
}

/* Each byte is from 0x90 to 0xaf. As floating-point numbers they are tiny, so a kernel that reads past its buffer
 * gets about the zeros that it is used to, and one that adds to a guard changes it. */
uint pattern(uint seed, uint word)
{
    return (scramble(seed + word) & 0x1f1f1f1fu) + 0x90909090u;
}

/* The second guard begins at any byte, so words are read and written as bytes. */
uint guard_word(global const uchar *guard, uint word)
{
    return as_uint(vload4(word, guard));
}

void compare(global const uchar *guard, uint seed, global uint *first_and_last)
{
    for (uint word = get_local_id(0); word < GUARD_WORDS; word += get_local_size(0)) {
        uint changed = guard_word(guard, word) ^ pattern(seed, word);
        for (uint byte = 0; changed != 0; byte++, changed >>= 8) {
            if (changed & 0xff) {
                atomic_min(first_and_last, 4 * word + byte);
                atomic_max(first_and_last + 1, 4 * word + byte);
            }
        }
    }
}

void fill(global uchar *guard, uint seed, uint from)
{
    for (uint word = from + get_local_id(0); word < GUARD_WORDS; word += get_local_size(0))
        vstore4(as_uchar4(pattern(seed, word)), word, guard);
}

/* Each work-group takes one allocation. With a tag of 0 it fills the guards, and otherwise it compares them.
 *
 * Several queues may fill the same guards, and a later one must not undo an overrun. So the first two words are
 * written last, and show that the guards are filled.
 *
 * One kernel does both jobs, so that a driver which compiles at the first launch never does so while the process exits.
 */
kernel void guards(global uchar *m0, global uchar *m1, global uchar *m2, global uchar *m3,
                   global uchar *m4, global uchar *m5, global uchar *m6, global uchar *m7,
                   ulong8 all_sizes, uint8 all_seeds, global uint *results, uint index, uint tag)
{
    uint n = get_group_id(0), seeds[8];
    ulong sizes[8];
    vstore8(all_sizes, 0, sizes);
    vstore8(all_seeds, 0, seeds);
    global uchar *front = n == 0 ? m0 : n == 1 ? m1 : n == 2 ? m2 : n == 3 ? m3
                        : n == 4 ? m4 : n == 5 ? m5 : n == 6 ? m6 : m7;
    global uchar *back = front + GUARD_BYTES + sizes[n];
    global uint *result = results + RESULT_WORDS * (index + n);
    uint seed = seeds[n];
    bool must_fill = tag == 0 && (guard_word(front, 0) != pattern(seed, 0) || guard_word(front, 1) != pattern(seed, 1));

    if (must_fill) {
        fill(front, seed, 2);
        fill(back, seed + GUARD_WORDS, 0);
    }
    if (tag != 0 && get_local_id(0) == 0) {
        result[0] = tag;
        result[1] = result[3] = UINT_MAX;
        result[2] = result[4] = 0;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (must_fill && get_local_id(0) == 0)
        vstore8(as_uchar8((uint2)(pattern(seed, 0), pattern(seed, 1))), 0, front);
    if (tag != 0) {
        compare(front, seed, result + 1);
        compare(back, seed + GUARD_WORDS, result + 3);
    }
}

/* The complement of the lowest index is kept, since a result starts as zeros. */
void count_nan(bool is_nan, ulong index, uint *count, uint *first)
{
    *count += is_nan;
    *first = max(*first, is_nan ? ~(uint)min(index, (ulong)UINT_MAX - 1) : 0u);
}

/* Adds a hash of the bytes to the result. It can also count the NaNs among them, read as half, float and double. */
kernel void scan(global const uchar *memory, ulong offset, ulong size, uint counts_nans,
                 global uint *results, uint index, uint tag)
{
    global const uchar *bytes = memory + offset;
    global const uint *words = (global const uint *)bytes;
    global uint *result = results + RESULT_WORDS * index;
    ulong share = (size / 4 + get_num_groups(0) - 1) / get_num_groups(0);
    ulong start = share * get_group_id(0) + get_local_id(0), end = min(share * (get_group_id(0) + 1), size / 4);
    uint hash = 0, counts[3] = {0, 0, 0}, firsts[3] = {0, 0, 0};

    for (ulong i = start; i < end; i += get_local_size(0))
        hash += scramble(words[i] + (uint)i * 0x9e3779b9u);
    for (ulong i = start; counts_nans && i < end; i += get_local_size(0)) {
        uint word = words[i], magnitude = word & 0x7fffffffu;
        count_nan((word & 0x7fffu) > 0x7c00u, 2 * i, counts, firsts);
        count_nan(magnitude >> 16 > 0x7c00u, 2 * i + 1, counts, firsts);
        count_nan(magnitude > 0x7f800000u, i, counts + 1, firsts + 1);
        if (i % 2 == 1 && magnitude >= 0x7ff00000u)
            count_nan(magnitude > 0x7ff00000u || words[i - 1] != 0, i / 2, counts + 2, firsts + 2);
    }
    if (get_global_id(0) == 0) {
        uint rest = 0;
        for (ulong i = size; i > size / 4 * 4; i--)
            rest = rest << 8 | bytes[i - 1];
        hash += scramble(rest);
        count_nan(counts_nans && size % 4 >= 2 && (rest & 0x7fffu) > 0x7c00u, size / 4 * 2, counts, firsts);
        result[0] = tag;
    }
    atomic_add(result + 1, hash);
    for (int type = 0; type < 3; type++) {
        if (counts[type] != 0) {
            atomic_add(result + 2 + type, counts[type]);
            atomic_max(result + 5 + type, firsts[type]);
        }
    }
}
