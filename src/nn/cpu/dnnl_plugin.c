#include "nn/cpu/dnnl_plugin.h"

#include <dlfcn.h>
#include <dnnl.h>
#include <pthread.h>

#if DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_OMP && DNNL_CPU_THREADING_RUNTIME != DNNL_RUNTIME_SEQ
#error "Covey needs a oneDNN built for OpenMP or for one thread"
#endif

/* OpenMP's thread count is a setting of each thread. It is looked up at run time, so that it is
 * that of whichever OpenMP library oneDNN brought. */
static void keep_to_this_thread(void)
{
    static _Thread_local bool done;
    if (done)
        return;
    done = true;
    void *symbol = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    void (*set_threads)(int);
    memcpy(&set_threads, &symbol, sizeof set_threads);
    if (symbol)
        set_threads(1);
}

static dnnl_status_t plain_product(const cv_product *p)
{
    return dnnl_sgemm(p->a.transposed ? 'T' : 'N', p->b.transposed ? 'T' : 'N', (dnnl_dim_t)p->rows,
                      (dnnl_dim_t)p->columns, (dnnl_dim_t)p->inner, 1, p->a.values,
                      (dnnl_dim_t)p->a.stride, p->b.values, (dnnl_dim_t)p->b.stride, p->add ? 1 : 0,
                      p->c, (dnnl_dim_t)p->c_stride);
}

#if DNNL_VERSION_MAJOR >= 3

#define TRY(call)                                                                                  \
    do {                                                                                           \
        dnnl_status_t failed = (call);                                                             \
        if (failed != dnnl_success)                                                                \
            return failed;                                                                         \
    } while (0)

/* A right operand in the form that a primitive wants. Plans that want the same form share it. */
typedef struct packing {
    struct packing *next;
    cv_matrix source; /* with the version that was packed */
    const_dnnl_memory_desc_t layout;
    dnnl_memory_t from;
    dnnl_memory_t packed;
    dnnl_primitive_t reorder;
} packing;

enum {
    LEFT,
    RIGHT,
    RESULT,
    OPERANDS
};

typedef struct plan {
    struct plan *next;
    cv_product shape;
    bool is_ready;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_memory_desc_t layouts[OPERANDS];
    dnnl_memory_t operands[OPERANDS];
    packing *packing; /* NULL if the right operand has no version */
} plan;

/* One thread's. */
typedef struct planner {
    dnnl_stream_t stream;
    plan *plans;
    packing *packings;
} planner;

static dnnl_engine_t engine;
static pthread_key_t planners;
static bool has_wide_vectors;

static void free_planner(void *context)
{
    planner *self = context;
    for (packing *at = self->packings, *next; at; at = next) {
        next = at->next;
        dnnl_primitive_destroy(at->reorder);
        dnnl_memory_destroy(at->from);
        dnnl_memory_destroy(at->packed);
        free(at);
    }
    for (plan *at = self->plans, *next; at; at = next) {
        next = at->next;
        for (int i = 0; i < OPERANDS; i++) {
            dnnl_memory_destroy(at->operands[i]);
            dnnl_memory_desc_destroy(at->layouts[i]);
        }
        dnnl_primitive_destroy(at->primitive);
        dnnl_primitive_desc_destroy(at->description);
        free(at);
    }
    dnnl_stream_destroy(self->stream);
    free(self);
}

static dnnl_status_t describe(cv_matrix matrix, size_t rows, size_t columns,
                              dnnl_memory_desc_t *layout)
{
    dnnl_dim_t stride = (dnnl_dim_t)matrix.stride;
    dnnl_dims_t strides = {matrix.transposed ? 1 : stride, matrix.transposed ? stride : 1};
    return dnnl_memory_desc_create_with_strides(
        layout, 2, (dnnl_dims_t){(dnnl_dim_t)rows, (dnnl_dim_t)columns},
        matrix.is_bf16 ? dnnl_bf16 : dnnl_f32, strides);
}

static bool is_alike(cv_matrix a, cv_matrix b)
{
    return a.stride == b.stride && a.transposed == b.transposed && a.is_bf16 == b.is_bf16 &&
           !a.version == !b.version && (!a.version || a.values == b.values);
}

static dnnl_status_t choose_primitive(plan *made)
{
    const cv_product *p = &made->shape;
    dnnl_memory_desc_t any = NULL;
    dnnl_primitive_attr_t attributes = NULL;
    dnnl_post_ops_t sum = NULL;
    dnnl_status_t status = dnnl_memory_desc_create_with_tag(
        &any, 2, (dnnl_dims_t){(dnnl_dim_t)p->inner, (dnnl_dim_t)p->columns},
        p->a.is_bf16 ? dnnl_bf16 : dnnl_f32, dnnl_format_tag_any);
    status = status ? status : dnnl_primitive_attr_create(&attributes);
    status = status ? status : dnnl_post_ops_create(&sum);
    if (p->add)
        status = status ? status : dnnl_post_ops_append_sum(sum, 1, 0, dnnl_data_type_undef);
    status = status ? status : dnnl_primitive_attr_set_post_ops(attributes, sum);
    status =
        status ? status
               : dnnl_matmul_primitive_desc_create(&made->description, engine, made->layouts[LEFT],
                                                   p->b.version ? any : made->layouts[RIGHT], NULL,
                                                   made->layouts[RESULT], attributes);
    dnnl_post_ops_destroy(sum);
    dnnl_primitive_attr_destroy(attributes);
    dnnl_memory_desc_destroy(any);
    return status ? status : dnnl_primitive_create(&made->primitive, made->description);
}

static dnnl_status_t find_packing(planner *self, plan *made)
{
    const_dnnl_memory_desc_t layout =
        dnnl_primitive_desc_query_md(made->description, dnnl_query_weights_md, 0);
    for (made->packing = self->packings; made->packing; made->packing = made->packing->next)
        if (made->packing->reorder && is_alike(made->packing->source, made->shape.b) &&
            dnnl_memory_desc_equal(made->packing->layout, layout))
            return dnnl_success;
    packing *added = malloc(sizeof *added);
    if (!added)
        return dnnl_out_of_memory;
    *added = (packing){.next = self->packings, .source = made->shape.b, .layout = layout};
    added->source.version = UINT64_MAX;
    made->packing = self->packings = added;
    dnnl_primitive_desc_t description;
    TRY(dnnl_memory_create(&added->from, made->layouts[RIGHT], engine,
                           (void *)added->source.values));
    TRY(dnnl_memory_create(&added->packed, layout, engine, DNNL_MEMORY_ALLOCATE));
    TRY(dnnl_reorder_primitive_desc_create(&description, made->layouts[RIGHT], engine, layout,
                                           engine, NULL));
    dnnl_status_t status = dnnl_primitive_create(&added->reorder, description);
    dnnl_primitive_desc_destroy(description);
    return status;
}

static dnnl_status_t find_plan(planner *self, const cv_product *p, plan **found)
{
    for (*found = self->plans; *found; *found = (*found)->next) {
        const cv_product *known = &(*found)->shape;
        if (known->rows == p->rows && known->inner == p->inner && known->columns == p->columns &&
            known->add == p->add && known->c_stride == p->c_stride && is_alike(known->a, p->a) &&
            is_alike(known->b, p->b) && (*found)->is_ready)
            return dnnl_success;
    }
    plan *made = malloc(sizeof *made);
    if (!made)
        return dnnl_out_of_memory;
    *made = (plan){.next = self->plans, .shape = *p};
    *found = self->plans = made;
    TRY(describe(p->a, p->rows, p->inner, &made->layouts[LEFT]));
    TRY(describe(p->b, p->inner, p->columns, &made->layouts[RIGHT]));
    TRY(describe((cv_matrix){.stride = p->c_stride}, p->rows, p->columns, &made->layouts[RESULT]));
    for (int i = 0; i < OPERANDS; i++)
        TRY(dnnl_memory_create(&made->operands[i], made->layouts[i], engine, DNNL_MEMORY_NONE));
    TRY(choose_primitive(made));
    if (p->b.version)
        TRY(find_packing(self, made));
    made->is_ready = true;
    return dnnl_success;
}

static dnnl_status_t find_planner(planner **found)
{
    if (!engine)
        return dnnl_runtime_error;
    if (!(*found = pthread_getspecific(planners))) {
        *found = calloc(1, sizeof **found);
        if (!*found || pthread_setspecific(planners, *found) != 0) {
            free(*found);
            return dnnl_out_of_memory;
        }
    }
    return (*found)->stream
               ? dnnl_success
               : dnnl_stream_create(&(*found)->stream, engine, dnnl_stream_default_flags);
}

static dnnl_status_t best_product(const cv_product *p)
{
    planner *self;
    plan *chosen;
    if (!p->a.is_bf16 && !(p->b.version && has_wide_vectors))
        return plain_product(p);
    TRY(find_planner(&self));
    TRY(find_plan(self, p, &chosen));
    packing *right = chosen->packing;
    if (right && right->source.version != p->b.version) {
        dnnl_exec_arg_t ends[] = {{DNNL_ARG_FROM, right->from}, {DNNL_ARG_TO, right->packed}};
        TRY(dnnl_primitive_execute(right->reorder, self->stream, 2, ends));
        right->source.version = p->b.version;
    }
    TRY(dnnl_memory_set_data_handle(chosen->operands[LEFT], (void *)p->a.values));
    TRY(dnnl_memory_set_data_handle(chosen->operands[RIGHT], (void *)p->b.values));
    TRY(dnnl_memory_set_data_handle(chosen->operands[RESULT], p->c));
    dnnl_exec_arg_t operands[] = {
        {DNNL_ARG_SRC, chosen->operands[LEFT]},
        {DNNL_ARG_WEIGHTS, right ? right->packed : chosen->operands[RIGHT]},
        {DNNL_ARG_DST, chosen->operands[RESULT]}};
    TRY(dnnl_primitive_execute(chosen->primitive, self->stream, OPERANDS, operands));
    return dnnl_stream_wait(self->stream);
}

/* Returns whether there is bf16. Each instruction set's number has the bits of those that it
 * includes. */
static bool start(void)
{
    unsigned set = dnnl_get_effective_cpu_isa();
    if (pthread_key_create(&planners, free_planner) != 0 ||
        dnnl_engine_create(&engine, dnnl_cpu, 0) != dnnl_success)
        engine = NULL;
    has_wide_vectors = (set & dnnl_cpu_isa_avx512_core) == dnnl_cpu_isa_avx512_core;
    return (set & dnnl_cpu_isa_avx512_core_bf16) == dnnl_cpu_isa_avx512_core_bf16;
}

#else

static dnnl_status_t best_product(const cv_product *p)
{
    return plain_product(p);
}

static bool start(void)
{
    return false;
}

#endif

static covey_status multiply(const cv_product *product)
{
    keep_to_this_thread();
    dnnl_status_t status = best_product(product);
    if (status == dnnl_success)
        return COVEY_OK;
    return status == dnnl_out_of_memory ? COVEY_ERR_MEMORY : COVEY_ERR_UNSUPPORTED;
}

cv_dnnl covey_dnnl_open(void)
{
    return (cv_dnnl){.has_bf16 = start(), .multiply = multiply};
}
