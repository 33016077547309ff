#include "check/findings.h"

#include "launch/mpirun.h"
#include "launch/resource_limits.h"

#include "boost/boost.h"
#include "nn/nn.h"

#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

covey_status checksum_file(const char *path, uint64_t *checksum)
{
    int fd;
    CV_TRY(cv_file_open(path, &fd));
    covey_status status = cv_file_checksum(fd, path, checksum);
    close(fd);
    return status;
}

covey_status find_build(char *text)
{
    uint64_t checksum;
    CV_TRY(checksum_file("/proc/self/exe", &checksum));
    snprintf(text, FINDING_BYTES, "%s, build %s", covey_version(), cv_hex_of(checksum).text);
    return COVEY_OK;
}

covey_status find_mpi(char *text)
{
    if (!mpirun_path()[0])
        snprintf(text, FINDING_BYTES, "none, so a run has one worker");
    else if (COVEY_OPEN_MPI)
        snprintf(text, FINDING_BYTES, "Open MPI %d, %s", COVEY_OPEN_MPI, mpirun_path());
    else
        snprintf(text, FINDING_BYTES, "%s, which is not Open MPI", mpirun_path());
    return COVEY_OK;
}

covey_status find_processor(char *text)
{
    char line[256];
    char model[200] = "unknown";
    FILE *file = fopen("/proc/cpuinfo", "re");
    while (file && fgets(line, sizeof line, file))
        if (sscanf(line, "model name : %199[^\n]", model) == 1)
            break;
    if (file)
        fclose(file);
    snprintf(text, FINDING_BYTES, "%s", model);
    return COVEY_OK;
}

covey_status find_kernels(char *text)
{
    static const char *const names[] = {
        [CV_CPU_PORTABLE] = "portable", [CV_CPU_AVX2] = "AVX2", [CV_CPU_AVX512] = "AVX-512"};
    float product;
    cv_matrix one = {.values = &(float){1}, .stride = 1};
    CV_TRY(cv_matmul(1, 1, 1, one, one, false, &product, 1));
    snprintf(text, FINDING_BYTES, "%s on %d core%s; bf16 is %s", names[cv_cpu_detect()],
             cv_cpu_cores(), cv_cpu_cores() == 1 ? "" : "s",
             cv_matmul_has_bf16() ? "native" : "emulated");
    return COVEY_OK;
}

/* Only boosting needs it, so its absence is a failure only if the user has named one. */
covey_status find_xgboost(char *text)
{
    covey_status status = cv_xgboost_load();
    if (status != COVEY_OK) {
        snprintf(text, FINDING_BYTES, "none: %s", covey_last_error());
        return getenv(CV_ENV_XGBOOST) ? status : COVEY_OK;
    }
    snprintf(text, FINDING_BYTES, "%d.%d.%d, %s", cv_xgb.version[0], cv_xgb.version[1],
             cv_xgb.version[2], cv_xgb.path);
    return COVEY_OK;
}

static bool look_up(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

/* It asks the driver, which unlike the files in /proc heeds CUDA_VISIBLE_DEVICES. */
covey_status find_gpus(char *text)
{
    int (*start)(unsigned flags);
    int (*count_devices)(int *count);
    int (*get_device)(int *device, int number);
    int (*get_name)(char *name, int bytes, int device);
    int count = 0;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!driver || !look_up(driver, "cuInit", &start) ||
        !look_up(driver, "cuDeviceGetCount", &count_devices) ||
        !look_up(driver, "cuDeviceGet", &get_device) ||
        !look_up(driver, "cuDeviceGetName", &get_name)) {
        snprintf(text, FINDING_BYTES, "none; there is no NVIDIA driver");
        return COVEY_OK;
    }
    int error = start(0);
    if (error || count_devices(&count) != 0 || count == 0) {
        snprintf(text, FINDING_BYTES, "none that the NVIDIA driver can use (CUDA code %d)", error);
        return COVEY_OK;
    }
    text[0] = '\0';
    for (int i = 0; i < count; i++) {
        char name[128] = "unknown";
        int device;
        if (get_device(&device, i) == 0)
            get_name(name, sizeof name - 1, device);
        size_t used = strlen(text);
        snprintf(text + used, FINDING_BYTES - used, "%s%s", i ? ", " : "", name);
    }
    return COVEY_OK;
}

covey_status find_open_files(char *text)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) != 0)
        return cv_fail_errno(COVEY_ERR_IO, "cannot read the limit");
    snprintf(text, FINDING_BYTES, "%" PRIu64 ", which can be raised to %" PRIu64,
             (uint64_t)files.rlim_cur, (uint64_t)files.rlim_max);
    return COVEY_OK;
}

covey_status find_shared_memory(char *text)
{
    struct statvfs files;
    size_t free_bytes = statvfs("/dev/shm", &files) == 0 ? files.f_bavail * files.f_frsize : 0;
    snprintf(text, FINDING_BYTES, "/dev/shm has %zu MiB free; MPI uses %s", free_bytes >> 20,
             has_room_for_segments(2)
                 ? "System V segments"
                 : "it, and a kill may leave files there; raise kernel.shmmax and kernel.shmall");
    return COVEY_OK;
}
