/* The transports between GPUs, the choice among them, and NCCL's failures. */
#include "gpu/workers.h"

#include "base/clock.h"

static cv_nccl true_nccl;
static cv_nccl faulty_nccl;

static char *make_message(cv_arena *arena, int from, int to, size_t bytes)
{
    char *message = cv_arena_allocate(arena, bytes, 1);
    for (size_t i = 0; i < bytes; i++)
        message[i] = (char)(i % 251 + (size_t)from * 7 + (size_t)to * 31);
    return message;
}

/* Worker 0 sends nothing to worker 1. */
static size_t length_of(int from, int to, int number, size_t longest)
{
    return from == 0 && to == 1 ? 0 : longest / (size_t)(1 + from + number * 1000) + (size_t)to;
}

/* Two messages from each worker to each other. */
static covey_status swap(cv_gpu_queue *queue, size_t longest)
{
    covey_group *group = launched_group();
    int rank = group->rank;
    cv_arena arena = {0};
    void *received[16][2] = {0};
    CV_TRY(cv_group_connect_gpus(group, COVEY_OK, queue));
    for (int peer = 0; peer < group->workers; peer++)
        for (int number = 0; peer != rank && number < 2; number++) {
            size_t out = length_of(rank, peer, number, longest);
            size_t in = length_of(peer, rank, number, longest);
            char *message = make_message(&arena, rank, peer + number, out);
            cv_group_send(group, peer, copy_to_gpu(queue, message, out), out);
            received[peer][number] = copy_to_gpu(queue, NULL, in);
            cv_group_receive(group, peer, received[peer][number], in);
        }
    covey_status status = cv_group_transfer_on_gpu(group, queue);
    for (int peer = 0; status == COVEY_OK && peer < group->workers; peer++)
        for (int number = 0; peer != rank && number < 2; number++) {
            size_t in = length_of(peer, rank, number, longest);
            assert_gpu_holds(queue, received[peer][number],
                             make_message(&arena, peer, rank + number, in), in);
        }
    release_copies(queue);
    cv_arena_free(&arena);
    return status;
}

static bool uses_nccl(void)
{
    return launched_group()->gpu_link->communicator;
}

static void await_communicator(const cv_nccl *nccl, void *communicator)
{
    double began = cv_now();
    for (bool is_ready = false; !is_ready; cv_sleep(1e-3)) {
        assert_null(nccl->test(communicator, &is_ready));
        assert_true(cv_now() - began < 120);
    }
}

static void a_lone_communicator_sends_to_itself_and_forms_again_after_an_abort(void **state)
{
    const cv_nccl *(*open)(void);
    assert_ok(cv_gpu_find("covey_gpu_nccl", &open));
    const cv_nccl *nccl = open();
    assert_null(nccl->load());
    for (int round = 0; round < 2; round++) {
        cv_nccl_id id;
        void *communicator;
        covey_message out = {.data = copy_to_gpu(*state, &round, sizeof round),
                             .bytes = sizeof round};
        covey_message in = {.data = copy_to_gpu(*state, &(int){-1}, sizeof round),
                            .bytes = sizeof round};
        cv_nccl_batch batch = {.sends = &out, .send_count = 1, .receives = &in, .receive_count = 1};
        assert_null(nccl->make_id(&id));
        assert_null(nccl->form(&id, 0, 1, &communicator));
        await_communicator(nccl, communicator);
        assert_null(nccl->start(communicator, cv_gpu_stream(*state), &batch));
        await_communicator(nccl, communicator);
        assert_gpu_holds(*state, in.data, &round, sizeof round);
        nccl->abort(communicator);
    }
    release_copies(*state);
}

static void long_messages_arrive_whole_on_both_transports(void **state)
{
    for (int nccl = 0; nccl < 2; nccl++) {
        use_transport(nccl ? "nccl" : "pinned");
        assert_ok(swap(*state, CV_GPU_PINNED_BYTES * 5 / 8));
        assert_int_equal(uses_nccl(), nccl);
    }
    use_transport(launched_group()->rank == 0 ? "post" : NULL);
    assert_fails(swap(*state, 100), COVEY_ERR_ARGUMENT, "use nccl or pinned");
}

/* The stand-in has as many GPUs as it is told. */
static void nccl_is_chosen_if_no_gpu_is_shared(void **state)
{
    covey_group *group = launched_group();
    use_transport(NULL);
    for (int gpus = group->workers; gpus >= group->workers - 1; gpus--) {
        cv_gpu_choice choice;
        cv_gpu_queue *queue;
        char text[16];
        snprintf(text, sizeof text, "%d", gpus);
        setenv("COVEY_HOST_GPUS", text, 1);
        assert_ok(cv_group_choose_gpu(group, &choice));
        uint32_t shares = choice.sharers > 1;
        assert_ok(covey_group_agree(group, &shares));
        assert_ok(cv_gpu_queue_create((cv_gpu_queue_options){.gpu = choice.gpu}, &queue));
        assert_ok(swap(queue, 1000));
        assert_int_equal(uses_nccl(), !shares);
        cv_gpu_queue_destroy(queue);
    }
}

/* Returns the calls for the last worker to spoil, which mend_nccl puts back. */
static cv_nccl *connect_over_nccl(cv_gpu_queue *queue)
{
    static cv_nccl unused;
    covey_group *group = launched_group();
    use_transport("nccl");
    assert_ok(swap(queue, 1000));
    true_nccl = *group->gpu_link->nccl;
    faulty_nccl = true_nccl;
    group->gpu_link->nccl = &faulty_nccl;
    return group->rank == group->workers - 1 ? &faulty_nccl : &unused;
}

static void mend_nccl(void)
{
    faulty_nccl = true_nccl;
}

static cv_gpu_error refuse_to_load(void)
{
    return "it is not here";
}

static cv_gpu_error refuse_to_form(const cv_nccl_id *id, int rank, int workers, void **result)
{
    return "it will not form";
}

static cv_gpu_error refuse_to_start(void *communicator, void *stream, const cv_nccl_batch *batch)
{
    return "the wire is cut";
}

static cv_gpu_error pretend_to_start(void *communicator, void *stream, const cv_nccl_batch *batch)
{
    return NULL;
}

static void one_workers_failure_ends_the_others_waiting_and_nccl_forms_again(void **state)
{
    cv_nccl *spoiled = connect_over_nccl(*state);
    spoiled->start = refuse_to_start;
    assert_fails(swap(*state, 1000), COVEY_ERR_IO, "cannot use NCCL: the wire is cut");
    spoiled->form = refuse_to_form;
    assert_fails(swap(*state, 1000), COVEY_ERR_IO, "it will not form");
    spoiled->load = refuse_to_load;
    assert_fails(swap(*state, 1000), COVEY_ERR_IO, "it is not here");
    mend_nccl();
    assert_ok(swap(*state, 1000));
    assert_true(uses_nccl());
}

static void a_batch_that_fails_on_nccl_goes_through_pinned_memory(void **state)
{
    connect_over_nccl(*state)->start = refuse_to_start;
    launched_group()->gpu_link->needs_nccl = false;
    for (int round = 0; round < 2; round++) {
        assert_ok(swap(*state, 1000));
        assert_false(uses_nccl());
    }
    mend_nccl();
}

static void workers_without_nccl_use_pinned_memory(void **state)
{
    covey_group *group = launched_group();
    cv_gpu_choice choice;
    cv_gpu_queue *queue;
    setenv("COVEY_HOST_GPUS", "16", 1);
    assert_ok(cv_group_choose_gpu(group, &choice));
    assert_ok(cv_gpu_queue_create((cv_gpu_queue_options){.gpu = choice.gpu}, &queue));
    connect_over_nccl(queue)->load = refuse_to_load;
    use_transport(NULL);
    assert_ok(swap(queue, 1000));
    assert_false(uses_nccl());
    mend_nccl();
    cv_gpu_queue_destroy(queue);
}

/* A true abort can take longer than the short timeout, and the others wait for it. */
static void abort_patiently(void *communicator)
{
    launched_group()->timeout = 40;
    true_nccl.abort(communicator);
}

static void a_batch_that_never_ends_meets_its_deadline(void **state)
{
    covey_group *group = launched_group();
    connect_over_nccl(*state)->start = pretend_to_start;
    faulty_nccl.abort = abort_patiently;
    assert_ok(cv_group_connect_gpus(group, COVEY_OK, *state));
    barrier();
    int last = group->workers - 1;
    if (group->rank == 0)
        cv_group_receive(group, last, copy_to_gpu(*state, NULL, 8), 8);
    if (group->rank == last)
        cv_group_send(group, 0, copy_to_gpu(*state, "message", 8), 8);
    if (group->rank == 0)
        group->timeout = 1;
    assert_fails(cv_group_transfer_on_gpu(group, *state), COVEY_ERR_IO, "for NCCL in vain");
    mend_nccl();
    release_copies(*state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_communicator_sends_to_itself_and_forms_again_after_an_abort),
        cmocka_unit_test(long_messages_arrive_whole_on_both_transports),
        cmocka_unit_test(nccl_is_chosen_if_no_gpu_is_shared),
        cmocka_unit_test(one_workers_failure_ends_the_others_waiting_and_nccl_forms_again),
        cmocka_unit_test(a_batch_that_fails_on_nccl_goes_through_pinned_memory),
        cmocka_unit_test(workers_without_nccl_use_pinned_memory),
        cmocka_unit_test(a_batch_that_never_ends_meets_its_deadline)};
    /* A group of one never connects. */
    if (launched_group()->workers == 1)
        cmocka_set_skip_filter("*");
    return finish_tests(cmocka_run_group_tests(tests, open_queue, close_queue));
}
