"""Which calls are recorded, and which of their arguments. A change here is a new file format."""

from enum import IntEnum
from typing import NamedTuple

from ebph.model.calls import code_of

URGENT = 1024
"""Each call has a weight. A CPU sends its cached records once their weights add up to this."""
PATHS = "path", "old", "new"
"""The arguments that name a file."""


class Wire(IntEnum):
    """How the kernel side fetches an argument. The first four give numbers, and the rest bytes."""

    INT = 1
    LONG = 2
    WORD = 3  # the first eight bytes of a struct
    PAIR = 4  # two descriptors that the call filled in
    STRING = 5
    VECTOR = 6
    ADDRESS = 7  # its length is the next argument
    PEER = 8  # an address that the call filled in
    MESSAGE = 9  # the address in a msghdr
    REPLY = 10  # the same, filled in by the call


class Argument(NamedTuple):
    """A call's argument, with no `wire` if it is left out. `style` says how a number is shown."""

    name: str
    wire: Wire | None
    style: str


class Signature(NamedTuple):
    """A call that is recorded."""

    weight: int
    arguments: list[Argument]
    paths: list[int]
    """The indexes of the path arguments that are recorded with their starting folder."""

    @property
    def packed(self) -> int:
        """Its value in the map of bpf/record/records.h."""
        wires = sum((each.wire or 0) << 4 * i for i, each in enumerate(self.arguments))
        paths = 0
        for which, index in enumerate(self.paths):
            has_dirfd = index > 0 and self.arguments[index - 1].style == "dirfd"
            paths |= (index + 1 | has_dirfd << 3) << 4 * which
        return paths << 48 | self.weight << 32 | wires


# An argument is `name:style`, or a name whose style is the same word or else `int`. `_` is left
# out: it points to data, to the environment, or to something that says little.
_WIRES = {
    **dict.fromkeys((*PATHS, "target"), Wire.STRING),
    **dict.fromkeys(("count", "length", "offset", "hex", "clone"), Wire.LONG),
    **{wire.name.lower(): wire for wire in Wire},
    "argv": Wire.VECTOR,
    "how": Wire.WORD,
    "clone_args": Wire.WORD,
    "_": None,
}
_CALLS = {
    URGENT: """
        execve path argv _; execveat dirfd path argv _ flags:at
        setuid,setuid32,setfsuid,setfsuid32 uid; setgid,setgid32,setfsgid,setfsgid32 gid
        setreuid,setreuid32 ruid euid; setregid,setregid32 rgid egid
        setresuid,setresuid32 ruid euid suid; setresgid,setresgid32 rgid egid sgid
        kill pid signal; tkill tid signal; tgkill pid tid signal; ptrace request:long pid _ _
        init_module _ length options:string; finit_module fd options:string flags:bits
    """,
    64: """
        fork,vfork; clone flags:clone _ _ _ _; clone3 flags:clone_args _
        chdir path; fchdir fd; chmod path mode; fchmod fd mode; fchmodat dirfd path mode
        fchmodat2 dirfd path mode flags:at; mkdir path mode; mkdirat dirfd path mode; rmdir path
        mknod path mode device; mknodat dirfd path mode device
        link,rename old new; linkat old_dirfd:dirfd old new_dirfd:dirfd new flags:at
        renameat old_dirfd:dirfd old new_dirfd:dirfd new
        renameat2 old_dirfd:dirfd old new_dirfd:dirfd new flags:bits
        symlink target path; symlinkat target dirfd path; unlink path; unlinkat dirfd path flags:at
        truncate,truncate64 path length; ftruncate,ftruncate64 fd length
        bind,connect fd address address_length; accept fd address:peer _
        accept4 fd address:peer _ flags:open_extra; socketcall call _
    """,
    4: """
        open path flags:open mode; openat dirfd path flags:open mode; creat path mode
        openat2 dirfd path flags:how _; socket domain type protocol
        socketpair domain type protocol fds:pair; pipe fds:pair; pipe2 fds:pair flags:open_extra
        dup fd; dup2 fd new_fd; dup3 fd new_fd flags:open_extra; getpeername fd address:peer _
        mmap,mmap2 start:hex length protection flags:map fd offset
        mprotect start:hex length protection
    """,
    1: """
        close fd; read,write fd _ count; pread64,pwrite64 fd _ count offset
        readv,writev fd _ vectors; preadv,pwritev fd _ vectors offset
        preadv2,pwritev2 fd _ vectors offset
        sendto fd _ count flags:bits address address_length
        recvfrom fd _ count flags:bits address:peer _
        sendmsg fd address:message flags:bits; recvmsg fd address:reply flags:bits
        sendmmsg fd address:message messages flags:bits
        recvmmsg fd address:reply messages flags:bits _
        splice fd _ out_fd _ count flags:bits; tee fd out_fd count flags:bits
        vmsplice fd _ vectors flags:bits
    """,
}


def _argument(word: str) -> Argument:
    name, _, style = word.partition(":")
    return Argument(name, _WIRES.get(style or name, Wire.INT), style or name)


def _signature(name: str, weight: int, words: list[str]) -> Signature:
    paths = [index for index, word in enumerate(words) if word in PATHS]
    if name == "chdir":  # when it returns, the working folder has already changed
        paths = []
    return Signature(weight, [_argument(word) for word in words], paths)


SIGNATURES = {
    code_of(name): _signature(name, weight, words)
    for weight, text in _CALLS.items()
    for names, *words in map(str.split, text.strip().replace("\n", ";").split(";"))
    for name in names.split(",")
}
