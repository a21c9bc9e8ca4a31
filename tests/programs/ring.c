/*
 * Submits one batch to io_uring, and prints each result: ring plain|polled|full REQUEST...
 * A request is an opcode and some `,FIELD=VALUE`. A value is a number, `@PATH` for a descriptor
 * that is open for reading, `:PORT` for that port of 127.0.0.1, `%PATH` for a Unix address, either
 * of those two after `^` for a message to it, `~FLAGS` for a `struct open_how`, or else a text.
 * With `full`, no result has room in the queue.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define ENTRIES 256
#define SLOTS 4
#define NO_RING 77
#define FIELD(name)                                                                                \
    {                                                                                              \
#name, offsetof(struct io_uring_sqe, name), sizeof(entries->name)                          \
    }

static struct io_uring_params params;
static struct io_uring_sqe *entries;
static char *queues;
static int ring;
static unsigned tail; /* shown to the kernel only by enter(), so that a poller gets whole chains */

static const struct {
    const char *name;
    size_t offset, size;
} fields[] = {FIELD(flags), FIELD(fd),         FIELD(addr),      FIELD(addr2),     FIELD(addr3),
              FIELD(len),   FIELD(open_flags), FIELD(user_data), FIELD(file_index)};

static long value_of(const char *text)
{
    if (text[0] && !text[strspn(text, "-0123456789")])
        return atoi(text);
    if (text[0] == '@')
        return open(text + 1, O_RDONLY);
    if (text[0] == ':') {
        struct sockaddr_in *address = calloc(1, sizeof(*address));
        address->sin_family = AF_INET;
        address->sin_port = htons(atoi(text + 1));
        address->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return (long)address;
    }
    if (text[0] == '%') {
        struct sockaddr_un *address = calloc(1, sizeof(*address));
        address->sun_family = AF_UNIX;
        strncpy(address->sun_path, text + 1, sizeof(address->sun_path) - 1);
        return (long)address;
    }
    if (text[0] == '^') {
        struct msghdr *message = calloc(1, sizeof(*message));
        message->msg_name = (void *)value_of(text + 1);
        message->msg_namelen = sizeof(struct sockaddr_un);
        return (long)message;
    }
    if (text[0] == '~')
        return (long)memcpy(calloc(3, sizeof(long)), &(long){atoi(text + 1)}, sizeof(long));
    return (long)text;
}

static unsigned *word_at(unsigned offset)
{
    return (unsigned *)(queues + offset);
}

/* Queues a request, and tells whether its success will show. */
static int queue(char *request)
{
    unsigned index = tail % ENTRIES;
    struct io_uring_sqe *entry = memset(&entries[index], 0, sizeof(*entry));
    entry->opcode = atoi(strsep(&request, ","));
    entry->user_data = tail;
    while (request) {
        char *name = strsep(&request, "=");
        long value = value_of(strsep(&request, ","));
        for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++)
            if (!strcmp(name, fields[i].name))
                memcpy((char *)entry + fields[i].offset, &value, fields[i].size);
    }
    word_at(params.sq_off.array)[index] = index;
    tail++;
    return !(entry->flags & IOSQE_CQE_SKIP_SUCCESS);
}

static void enter(unsigned submitted, unsigned awaited)
{
    unsigned flags = IORING_ENTER_GETEVENTS | IORING_ENTER_SQ_WAKEUP;
    __atomic_store_n(word_at(params.sq_off.tail), tail, __ATOMIC_RELEASE);
    if (syscall(SYS_io_uring_enter, ring, submitted, awaited, flags, NULL, 0) < 0)
        exit(errno);
}

int main(int count, char **words)
{
    int slots[SLOTS] = {-1, -1, -1, -1}, awaited = 0, is_full = !strcmp(words[1], "full");
    params.flags = IORING_SETUP_CQSIZE | (strcmp(words[1], "polled") ? 0 : IORING_SETUP_SQPOLL);
    params.cq_entries = ENTRIES;
    ring = syscall(SYS_io_uring_setup, ENTRIES, &params);
    if (ring < 0)
        return NO_RING;
    size_t size = params.sq_off.array + ENTRIES * sizeof(unsigned);
    queues = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    entries = mmap(NULL, ENTRIES * sizeof(*entries), PROT_READ | PROT_WRITE, MAP_SHARED, ring,
                   IORING_OFF_SQES);
    syscall(SYS_io_uring_register, ring, IORING_REGISTER_FILES, slots, SLOTS);
    if (is_full) {
        for (int i = 0; i < ENTRIES; i++)
            queue((char[]){"0"});
        enter(ENTRIES, ENTRIES);
    }
    for (int i = 2; i < count; i++)
        awaited += queue(words[i]);
    enter(count - 2, awaited);
    while (is_full && !(*word_at(params.sq_off.flags) & IORING_SQ_CQ_OVERFLOW))
        sched_yield();
    struct io_uring_cqe *results = (void *)(queues + params.cq_off.cqes);
    for (int i = 0; i < awaited; i++)
        printf("%d\n", results[i].res);
    return 0;
}
