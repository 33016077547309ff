/* Prints, as JSON, how fast one core can do the bare work that the benchmarks come down to. */
#include "base/base.h"
#include "nn/nn.h"

#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <unistd.h>

#define TABLE_BYTES ((size_t)400 << 20)
#define ROW_BYTES 512
#define ROWS 100000
#define WORDS 1000000
#define AHEAD 32
#define SOCKET_BYTES ((size_t)64 << 10)
#define TURNS 9

typedef struct machine {
    char *table;
    char *out;
    uint32_t *picks;
    int ends[2];
    bool has_failed;
} machine;

/* Each of these returns how much work it has done. */

static double multiply(machine *self, bool is_bf16)
{
    cv_matrix left = {self->table, 512, false, is_bf16};
    cv_matrix right = {self->table + (1 << 20), 256, .version = 1};
    for (int i = 0; i < 40; i++)
        self->has_failed |=
            cv_matmul(192, 512, 256, left, right, false, (float *)self->out, 256) != COVEY_OK;
    return 40 * 2.0 * 192 * 512 * 256;
}

static double multiply_floats(machine *self)
{
    return multiply(self, false);
}

static double multiply_bf16(machine *self)
{
    return multiply(self, true);
}

static double read_words(machine *self)
{
    const uint64_t *words = (const uint64_t *)self->table;
    for (size_t i = 0; i < WORDS; i++) {
        __builtin_prefetch(words + self->picks[i + AHEAD], 0, 2);
        ((uint64_t *)self->out)[i] = words[self->picks[i]];
    }
    return WORDS;
}

static double gather_rows(machine *self)
{
    for (size_t i = 0; i < ROWS; i++) {
        for (size_t at = 0; at < ROW_BYTES; at += 64)
            __builtin_prefetch(self->table +
                                   (size_t)self->picks[i + AHEAD] * 8 / ROW_BYTES * ROW_BYTES + at,
                               0, 2);
        memcpy(self->out + i % 16 * ROW_BYTES,
               self->table + (size_t)self->picks[i] * 8 / ROW_BYTES * ROW_BYTES, ROW_BYTES);
    }
    return (double)ROWS * ROW_BYTES;
}

/* The one core both sends and receives, as each worker of a pair does. */
static double use_socket(machine *self)
{
    for (int i = 0; i < 400; i++) {
        ssize_t sent = send(self->ends[0], self->table, SOCKET_BYTES, 0);
        self->has_failed |= sent != SOCKET_BYTES ||
                            recv(self->ends[1], self->out, SOCKET_BYTES, MSG_WAITALL) != sent;
    }
    return 400.0 * SOCKET_BYTES;
}

static bool connect_ends(int ends[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    return setsockopt(ends[0], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
           bind(server, (struct sockaddr *)&address, length) == 0 && listen(server, 1) == 0 &&
           getsockname(server, (struct sockaddr *)&address, &length) == 0 &&
           connect(ends[0], (struct sockaddr *)&address, length) == 0 &&
           (ends[1] = accept(server, NULL, NULL)) >= 0;
}

static double best_rate(machine *self, double (*work)(machine *self))
{
    static uint64_t drawn;
    double best = 0;
    for (int turn = 0; turn < TURNS; turn++) {
        for (size_t i = 0; i < WORDS + AHEAD; i++)
            self->picks[i] = (uint32_t)cv_below(cv_draw(0, drawn++), TABLE_BYTES / 8);
        double began = cv_now();
        double done = work(self);
        best = fmax(best, done / (cv_now() - began));
    }
    return best;
}

int main(void)
{
    static const struct {
        const char *name;
        double (*work)(machine *self);
    } tasks[] = {{"fp32", multiply_floats},
                 {"bf16", multiply_bf16},
                 {"words", read_words},
                 {"rows", gather_rows},
                 {"socket", use_socket}};
    machine self = {cv_allocate_zeroed(TABLE_BYTES, 1), cv_allocate_zeroed(ROWS, ROW_BYTES),
                    cv_allocate(WORDS + AHEAD, sizeof(uint32_t))};
    if (!self.table || !self.out || !self.picks || !connect_ends(self.ends))
        return 1;
    for (size_t i = 0; i < CV_COUNT(tasks); i++)
        printf("%s\"%s\": %g", i ? ", " : "{", tasks[i].name, best_rate(&self, tasks[i].work));
    puts("}");
    return self.has_failed;
}
