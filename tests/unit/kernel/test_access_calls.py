"""Every call in the kernel's tables is an access, or has been looked at and found to be none."""

from ebph.kernel.accesses import calls
from ebph.model.calls import code_of, tables

# These take no privilege and reach no new file or peer, or the kernel no longer has them. A new
# namespace of a clone, and the requests of io_uring, are seen by other hooks.
NO_ACCESS = """
_llseek _newselect _sysctl access adjtimex afs_syscall alarm arch_prctl arm_fadvise64_64
arm_sync_file_range bdflush break brk cachestat capget chdir clock_adjtime clock_adjtime64
clock_getres clock_getres_time64 clock_gettime clock_gettime64 clock_nanosleep
clock_nanosleep_time64 clone clone3 close close_range copy_file_range create_module dup dup2 dup3
epoll_create epoll_create1 epoll_ctl epoll_ctl_old epoll_pwait epoll_pwait2 epoll_wait
epoll_wait_old eventfd eventfd2 exit exit_group faccessat faccessat2 fadvise64 fadvise64_64
fallocate fanotify_mark fchdir fcntl fcntl64 fdatasync fgetxattr file_getattr file_setattr
flistxattr flock fork fstat fstat64 fstatat64 fstatfs fstatfs64 fsync ftime futex futex_requeue
futex_time64 futex_wait futex_waitv futex_wake futimesat get_kernel_syms get_mempolicy
get_robust_list get_thread_area getcpu getcwd getdents getdents64 getegid getegid32 geteuid
geteuid32 getgid getgid32 getgroups getgroups32 getitimer getpeername getpgid getpgrp getpid getpmsg
getppid getpriority getrandom getresgid getresgid32 getresuid getresuid32 getrlimit getrusage getsid
getsockname getsockopt gettid gettimeofday getuid getuid32 getxattr getxattrat gtty idle
inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy io_getevents
io_pgetevents io_pgetevents_time64 io_setup io_submit io_uring_enter io_uring_register
io_uring_setup ioctl ioprio_get ioprio_set ipc kcmp kill landlock_add_rule landlock_create_ruleset
landlock_restrict_self lgetxattr listmount listns listxattr listxattrat llistxattr lock
lookup_dcookie lseek lsm_get_self_attr lsm_list_modules lsm_set_self_attr lstat lstat64 madvise
map_shadow_stack mbind membarrier memfd_create memfd_secret migrate_pages mincore mlock mlock2
mlockall modify_ldt move_pages mprotect mpx mq_getsetattr mq_notify mq_open mq_timedreceive
mq_timedreceive_time64 mq_timedsend mq_timedsend_time64 mq_unlink mremap mseal msgctl msgget msgrcv
msgsnd msync munlock munlockall munmap name_to_handle_at nanosleep newfstatat nfsservctl nice
oldfstat oldlstat oldolduname oldstat olduname pause pciconfig_iobase pciconfig_read pciconfig_write
personality pidfd_open pidfd_send_signal pipe pipe2 pkey_alloc pkey_free pkey_mprotect poll ppoll
ppoll_time64 prctl pread64 preadv preadv2 prlimit64 process_madvise process_mrelease prof profil
pselect6 pselect6_time64 putpmsg pwrite64 pwritev pwritev2 query_module quotactl quotactl_fd read
readahead readdir readlink readlinkat readv recv recvfrom recvmmsg recvmmsg_time64 recvmsg
remap_file_pages restart_syscall rseq rseq_slice_yield rt_sigaction rt_sigpending rt_sigprocmask
rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 rt_tgsigqueueinfo
sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam
sched_getscheduler sched_rr_get_interval sched_rr_get_interval_time64 sched_setaffinity
sched_setattr sched_setparam sched_setscheduler sched_yield seccomp security select semctl semget
semop semtimedop semtimedop_time64 send sendfile sendfile64 set_mempolicy set_mempolicy_home_node
set_robust_list set_thread_area set_tid_address setfsgid setfsgid32 setfsuid setfsuid32 setgroups
setgroups32 setitimer setpgid setpriority setrlimit setsid setsockopt sgetmask shmat shmctl shmdt
shmget shutdown sigaction sigaltstack signal signalfd signalfd4 sigpending sigprocmask sigreturn
sigsuspend socketpair splice ssetmask stat stat64 statfs statfs64 statmount statx stty sync
sync_file_range syncfs sysfs sysinfo syslog tee tgkill time timer_create timer_delete
timer_getoverrun timer_gettime timer_gettime64 timer_settime timer_settime64 timerfd_create
timerfd_gettime timerfd_gettime64 timerfd_settime timerfd_settime64 times tkill tuxcall ugetrlimit
ulimit umask uname uprobe uretprobe uselib userfaultfd ustat utime utimensat utimensat_time64 utimes
vfork vhangup vm86 vm86old vmsplice vserver wait4 waitid waitpid write writev
"""


def test_each_call_is_a_decision():
    known = tables.X86_64, tables.I386, tables.ARM64, tables.ARM, tables.COMMON
    names, accesses = set(" ".join(known).split()) - {"-"}, calls.entries()
    assert {it for it in names if code_of(it) not in accesses} == set(NO_ACCESS.split())
