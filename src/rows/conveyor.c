#include "rows/conveyor.h"

#include "control/control.h"

/* What a worker sends in one round, and the least that it sends to one peer. */
#define ROUND_BYTES ((size_t)512 << 10)
#define MIN_CHUNK_BYTES ((size_t)64 << 10)
#define IN_FLIGHT 2

/* The buffers for one peer, by the round's parity. */
struct cv_belt {
    char *out[IN_FLIGHT];
    char *in[IN_FLIGHT];
    size_t first_row; /* of the peer's in the destination */
};

typedef struct run {
    covey_group *group;
    const cv_shipment *shipment;
    const struct cv_belt *belts;
    size_t chunk_rows;
    size_t rounds;
    size_t round;
} run;

static size_t rows_in(const run *self, size_t total, size_t round)
{
    size_t first = round * self->chunk_rows;
    return first < total ? CV_MIN(total - first, self->chunk_rows) : 0;
}

static size_t chunk_bytes(const run *self, size_t total)
{
    return (rows_in(self, total, 0) * self->shipment->row_bytes + 63) / 64 * 64;
}

static covey_status lay_out(cv_conveyor *conveyor, run *self)
{
    const cv_shipment *shipment = self->shipment;
    size_t workers = (size_t)covey_group_workers(self->group);
    size_t per_peer = CV_MAX(ROUND_BYTES / CV_MAX(workers - 1, 1), MIN_CHUNK_BYTES);
    self->chunk_rows = CV_MAX(per_peer / shipment->row_bytes, 1);
    self->rounds = 1;
    size_t bytes = 0;
    for (size_t peer = 0; peer < workers; peer++) {
        if (peer == (size_t)covey_group_rank(self->group))
            continue;
        size_t most = CV_MAX(shipment->send_counts[peer], shipment->receive_counts[peer]);
        self->rounds = CV_MAX(self->rounds, (most + self->chunk_rows - 1) / self->chunk_rows);
        bytes += chunk_bytes(self, shipment->send_counts[peer]);
        bytes += shipment->unpack ? chunk_bytes(self, shipment->receive_counts[peer]) : 0;
    }
    CV_TRY(CV_RESERVE(conveyor->chunks, IN_FLIGHT * bytes));
    CV_TRY(CV_RESERVE(conveyor->belts, workers));
    char *room = conveyor->chunks.data;
    for (size_t peer = 0, row = 0; peer < workers; row += shipment->receive_counts[peer++]) {
        struct cv_belt *belt = &conveyor->belts.data[peer];
        belt->first_row = row;
        for (int turn = 0; peer != (size_t)covey_group_rank(self->group) && turn < IN_FLIGHT;
             turn++) {
            belt->out[turn] = room;
            room += chunk_bytes(self, shipment->send_counts[peer]);
            belt->in[turn] = room;
            room += shipment->unpack ? chunk_bytes(self, shipment->receive_counts[peer]) : 0;
        }
    }
    self->belts = conveyor->belts.data;
    return COVEY_OK;
}

/* The worker's own rows are spread over the rounds in which something is travelling. */
static void keep_share(const run *self, size_t piece)
{
    const cv_shipment *shipment = self->shipment;
    size_t total = shipment->send_counts[covey_group_rank(self->group)];
    size_t threads = (size_t)cv_group_threads(self->group);
    if (self->round == 0 || self->round > self->rounds)
        return;
    size_t share = (self->round - 1) * threads + piece;
    size_t first = cv_share_start(total, share, self->rounds * threads);
    size_t end = cv_share_start(total, share + 1, self->rounds * threads);
    if (end > first)
        shipment->keep(shipment->context, covey_group_rank(self->group), first, end - first, NULL);
}

/* A task per worker, and then one per thread for the rows that stay. */
static covey_status handle_chunks(void *context, size_t task, int thread)
{
    (void)thread;
    const run *self = context;
    const cv_shipment *shipment = self->shipment;
    if (task >= (size_t)covey_group_workers(self->group))
        keep_share(self, task - (size_t)covey_group_workers(self->group));
    if (task >= (size_t)covey_group_workers(self->group) ||
        task == (size_t)covey_group_rank(self->group))
        return COVEY_OK;
    const struct cv_belt *belt = &self->belts[task];
    size_t turn = self->round % IN_FLIGHT;
    if (shipment->unpack && self->round >= IN_FLIGHT) {
        size_t arrived = self->round - IN_FLIGHT;
        size_t count = rows_in(self, shipment->receive_counts[task], arrived);
        if (count)
            shipment->unpack(shipment->context, (int)task, arrived * self->chunk_rows, count,
                             belt->in[turn]);
    }
    size_t count = rows_in(self, shipment->send_counts[task], self->round);
    if (count)
        shipment->pack(shipment->context, (int)task, self->round * self->chunk_rows, count,
                       belt->out[turn]);
    return COVEY_OK;
}

static covey_status start_round(const run *self, cv_transfer *transfer)
{
    const cv_shipment *shipment = self->shipment;
    size_t turn = self->round % IN_FLIGHT;
    for (int peer = 0; peer < covey_group_workers(self->group); peer++) {
        if (peer == covey_group_rank(self->group))
            continue;
        const struct cv_belt *belt = &self->belts[peer];
        size_t sent = rows_in(self, shipment->send_counts[peer], self->round);
        size_t received = rows_in(self, shipment->receive_counts[peer], self->round);
        size_t row = belt->first_row + self->round * self->chunk_rows;
        char *to = belt->in[turn];
        if (received && !shipment->unpack)
            to = shipment->destination + row * shipment->row_bytes;
        cv_group_send(self->group, peer, belt->out[turn], sent * shipment->row_bytes);
        cv_group_receive(self->group, peer, to, received * shipment->row_bytes);
    }
    return cv_group_start(self->group, CV_COLLECTIVE_TAG, transfer);
}

covey_status cv_conveyor_run(cv_conveyor *conveyor, covey_group *group, const cv_shipment *shipment)
{
    run self = {.group = group, .shipment = shipment};
    cv_transfer transfers[IN_FLIGHT] = {0};
    size_t tasks = (size_t)covey_group_workers(group) + (size_t)cv_group_threads(group);
    covey_status status = lay_out(conveyor, &self);
    for (; status == COVEY_OK && self.round < self.rounds + IN_FLIGHT; self.round++) {
        cv_transfer *transfer = &transfers[self.round % IN_FLIGHT];
        status = cv_group_wait(group, transfer);
        CV_THEN(status, cv_pool_run(cv_group_pool(group), tasks, handle_chunks, &self));
        CV_THEN(status, start_round(&self, transfer));
        if (self.round % 1024 == 1023)
            cv_control_report_progress();
    }
    for (int turn = 0; turn < IN_FLIGHT; turn++)
        if (cv_group_wait(group, &transfers[turn]) == COVEY_ERR_RESTART)
            status = COVEY_ERR_RESTART;
    return status;
}

void cv_conveyor_free(cv_conveyor *conveyor)
{
    free(conveyor->chunks.data);
    free(conveyor->belts.data);
}
