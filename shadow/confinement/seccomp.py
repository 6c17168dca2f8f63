"""The system calls that a confined process may make. One that is not listed, such as a newer kernel's, fails."""

import errno
import os
import platform
import socket
import sys
import termios
from functools import cache
from typing import TypedDict

_FILES = """
    access chdir close close_range copy_file_range creat dup dup2 dup3 faccessat faccessat2 fadvise64 fallocate
    fchdir fcntl fdatasync fgetxattr flistxattr flock fstat fstatfs fsync ftruncate getcwd getdents getdents64
    getxattr lgetxattr link linkat listxattr llistxattr lseek lstat memfd_create mkdir mkdirat mknod mknodat
    newfstatat open openat pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink
    readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink symlinkat umask
    unlink unlinkat write writev
"""
_MEMORY = "brk get_mempolicy madvise mbind membarrier mincore mlock mmap mprotect mremap msync munlock munmap"
_PROCESSES = """
    arch_prctl capget execve execveat exit exit_group fork getcpu getegid geteuid getgid getgroups getpgid getpgrp
    getpid getppid getpriority getrandom getresgid getresuid getrlimit getrusage getsid gettid getuid kill
    pidfd_open pidfd_send_signal prctl restart_syscall rseq rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn
    rt_sigsuspend rt_sigtimedwait sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getparam
    sched_getscheduler sched_yield set_robust_list set_tid_address setpgid setrlimit setsid sigaltstack sysinfo
    tgkill tkill uname vfork wait4 waitid
"""
_WAITING = """
    alarm clock_getres clock_gettime clock_nanosleep epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2
    epoll_wait eventfd eventfd2 futex getitimer gettimeofday nanosleep pause poll ppoll pselect6 select setitimer
    signalfd4 time timer_create timer_delete timer_gettime timer_settime timerfd_create timerfd_gettime
    timerfd_settime times
"""
_SOCKETS = "getpeername getsockname getsockopt recvfrom recvmmsg recvmsg setsockopt shutdown"
# Landlock does not guard a file's mode, owner or times, and seccomp cannot tell which file is meant.
_REFUSED = "bind chmod chown fchmod fchmodat fchown fchownat lchown listen ptrace truncate utime utimensat utimes"

_TERMINAL_QUESTIONS = ("TCGETS", "TIOCGWINSZ", "FIONBIO", "FIONREAD", "FIOCLEX", "FIONCLEX")
_NEW_NAMESPACES = 0x7E020000
_SOCKET_TYPE = 0xF


class Filter(TypedDict):
    #: BPF, in hexadecimal.
    program: str
    #: This machine's numbers for the system calls that confining takes.
    numbers: dict[str, int]


class Unsupported(Exception):
    """Says why this machine cannot confine a process."""


@cache
def compile_filter() -> Filter:
    """The filter for this machine. Raises `Unsupported` where there can be none."""
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64"):
        raise Unsupported(f"this is {platform.system()} on {platform.machine()}, not Linux on x86-64 or arm64")
    try:
        import pyseccomp as seccomp
    except (RuntimeError, OSError):
        raise Unsupported("libseccomp is not installed") from None
    if not hasattr(seccomp, "NOTIFY"):
        raise Unsupported("libseccomp is older than 2.5")

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
    allow, refuse = seccomp.ALLOW, seccomp.ERRNO(errno.EPERM)

    def number(name: str) -> int:
        return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))

    def add(action: int, names: str, *conditions: object) -> None:
        for name in names.split():
            if number(name) >= 0:  # Else this architecture does not have it.
                rules.add_rule(action, name, *conditions)

    def equal(argument: int, value: int, mask: int = 0xFFFFFFFF) -> object:
        return seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)

    add(allow, " ".join((_FILES, _MEMORY, _PROCESSES, _WAITING, _SOCKETS)))
    add(refuse, _REFUSED)
    add(allow, "clone", equal(0, 0, _NEW_NAMESPACES))
    add(allow, "prlimit64 sched_setaffinity", equal(0, 0))  # On itself.
    for name in _TERMINAL_QUESTIONS:
        add(allow, "ioctl", equal(1, getattr(termios, name)))

    # Only `connect` gives a TCP socket a peer, and the switchboard answers that. Fast Open would go around it.
    add(seccomp.NOTIFY, "connect")
    add(allow, "sendto sendmmsg", equal(3, 0, socket.MSG_FASTOPEN))
    add(allow, "sendmsg", equal(2, 0, socket.MSG_FASTOPEN))
    stream = equal(1, socket.SOCK_STREAM, _SOCKET_TYPE)
    for family in (socket.AF_INET, socket.AF_INET6):
        for protocol in (0, socket.IPPROTO_TCP):
            add(allow, "socket", equal(0, family), stream, equal(2, protocol))
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            add(refuse, "socket", equal(0, family), equal(1, kind, _SOCKET_TYPE))
    add(refuse, "socket", equal(0, socket.AF_UNIX))
    for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET):  # A datagram pair could send to any address.
        add(allow, "socketpair", equal(0, socket.AF_UNIX), equal(1, kind, _SOCKET_TYPE))

    with os.fdopen(os.memfd_create("filter"), "w+b", buffering=0) as file:
        rules.export_bpf(file)
        file.seek(0)
        return Filter(
            program=file.read().hex(), numbers={name: number(name) for name in ("capset", "prctl", "seccomp")}
        )
