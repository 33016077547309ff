/* Preloaded into workers, it holds up every sync while the run folder has a file named "stalled".
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((visibility("default"))) int fsync(int fd)
{
    char path[4096];
    const char *folder = getenv("COVEY_RUN_FOLDER");
    snprintf(path, sizeof path, "%s/stalled", folder ? folder : "");
    while (folder && access(path, F_OK) == 0)
        usleep(1000);
    int (*real)(int);
    void *symbol = dlsym(RTLD_NEXT, "fsync");
    memcpy(&real, &symbol, sizeof real);
    return real(fd);
}
