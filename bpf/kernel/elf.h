/* Reading the ELF headers of the current process's executable, from its memory. */
#pragma once
#include "calls.h"

#define AUXV_PHDR 3
#define ET_DYN 3
#define PT_DYNAMIC 2
#define DT_DEBUG 21
#define DT_FLAGS_1 0x6ffffffb
#define DF_1_PIE 0x8000000
#define ELF_PAGE_BYTES 4096

#define AUXV_SEARCHED 16
#define SEGMENTS_SEARCHED 16
#define TAGS_SEARCHED 48

INLINE u64 word_bytes(bool is_32_bit)
{
    return is_32_bit ? sizeof(u32) : sizeof(u64);
}

INLINE u64 read_user_word(u64 address, bool is_32_bit)
{
    return is_32_bit ? read_user32(address) : read_user64(address);
}

/* A field of the current process's `struct mm_struct`. */
INLINE u64 memory_field(u64 offset)
{
    return read64(read64(bpf_get_current_task() + AT_TASK_MM) + offset);
}

INLINE bool is_in_executable(u64 address)
{
    return address >= memory_field(AT_MM_CODE_START) && address <= memory_field(AT_MM_CODE_END);
}

/* At an exec, whether the new program's first instruction is its own, and not an interpreter's. */
INLINE bool starts_without_interpreter(void)
{
    return is_in_executable(
        instruction_pointer((void *)bpf_task_pt_regs(bpf_get_current_task_btf())));
}

/* The address of the executable's program headers, or 0. */
INLINE u64 program_headers(bool is_32_bit)
{
    u64 entry = read64(bpf_get_current_task() + AT_TASK_MM) + AT_MM_AUXV,
        word = word_bytes(is_32_bit);
#pragma nounroll
    for (int i = 0; i < AUXV_SEARCHED; i++, entry += 2 * word)
        if (read32(entry) == AUXV_PHDR)
            return is_32_bit ? read32(entry + word) : read64(entry + word);
    return 0;
}

/* The address of the executable's dynamic section; 0 unless it can be mapped at any address. */
INLINE u64 dynamic_section(bool is_32_bit)
{
    u64 segment = program_headers(is_32_bit), base = segment & -ELF_PAGE_BYTES;
    if ((u16)read_user32(base + 16) != ET_DYN) /* e_type */
        return 0;
#pragma nounroll
    for (int i = 0; i < SEGMENTS_SEARCHED; i++, segment += is_32_bit ? 32 : 56)
        if (read_user32(segment) == PT_DYNAMIC)
            return base +
                   read_user_word(segment + 2 * word_bytes(is_32_bit), is_32_bit); /* p_vaddr */
    return 0;
}

/*
 * Whether the executable is a shared object. A static-pie program has the same type, but the linker
 * marks it. A page that the process has not touched cannot be read; a loader has read all of these.
 */
INLINE bool runs_shared_object(bool is_32_bit)
{
    u64 entry = dynamic_section(is_32_bit), word = word_bytes(is_32_bit);
    if (!read_user32(entry))
        return false;
#pragma nounroll
    for (int i = 0; i < TAGS_SEARCHED; i++, entry += 2 * word) {
        u32 tag = read_user32(entry);
        if (!tag)
            return true;
        if (tag == DT_DEBUG || (tag == DT_FLAGS_1 && read_user32(entry + word) & DF_1_PIE))
            return false;
    }
    return false;
}
