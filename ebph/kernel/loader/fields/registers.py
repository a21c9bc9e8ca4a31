"""The fields that each architecture's file in bpf/kernel/ reads."""

_X86_64_REGISTERS = "orig_ax ax bx cx dx si di bp sp ip r8 r9 r10"

FIELDS = {
    "x86_64": {
        "TASK_STATUS": "task_struct.thread_info.status",
        **{f"REGS_{name.upper()}": f"pt_regs.{name}" for name in _X86_64_REGISTERS.split()},
    },
    "aarch64": {
        "TASK_THREAD_FLAGS": "task_struct.thread_info.flags",
        "REGS_X0": "pt_regs.regs",
        "REGS_SP": "pt_regs.sp",
        "REGS_PC": "pt_regs.pc",
        "REGS_PSTATE": "pt_regs.pstate",
        "REGS_FIRST": "pt_regs.orig_x0",
        "REGS_NUMBER": "pt_regs.syscallno",
    },
}
