/* Macros that make bcc emit the instructions that we want, and that the verifier accepts. */
#pragma once
#include "../ebph.h"

#define INLINE static inline __attribute__((always_inline, unused))
#define UNUSED __attribute__((unused))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ONCE(x) (*(volatile typeof(x) *)&(x))
#define ADD(variable, amount) ((void)__sync_fetch_and_add(&(variable), amount))
/* Keeps the compiler from moving a bounds check away from the register that the verifier tracks. */
#define OPAQUE(x) asm volatile("" : "+r"(x))

/* The value of an enum option, which relink() in ebph/kernel/loader/bytecode.py patches in. */
#define OPTION(option)                                                                             \
    ({                                                                                             \
        u64 value;                                                                                 \
        asm volatile("%0 = %1 ll" : "=r"(value) : "i"((u64)OPTION_MARK << 32 | option));           \
        value;                                                                                     \
    })

#define MAPPED 1024     /* BPF_F_MMAPABLE: the daemon reads and writes such a map as memory */
#define SIZED_AT_LOAD 1 /* by map_sizes() in ebph/kernel/program.py */

/*
 * Declares `struct NAME_bytes`, to stand for a large struct as a map's value. bcc builds a printer
 * for every element of a value, which takes seconds unless it is all chars.
 */
#define AS_BYTES(name)                                                                             \
    struct name##_bytes {                                                                          \
        char bytes[sizeof(struct name)];                                                           \
    }

/*
 * Adds atomically, and returns the value from before. bcc compiles for the first BPF instruction
 * set, where LLVM 20 and later refuse the builtin, though they assemble the instruction.
 */
INLINE u64 fetch_add(u64 *word, u64 amount)
{
#if __clang_major__ >= 20
    asm volatile("%0 = atomic_fetch_add((u64 *)(%1 + 0), %0)"
                 : "+r"(amount)
                 : "r"(word)
                 : "memory");
    return amount;
#else
    return __sync_fetch_and_add(word, amount);
#endif
}
