/* Stands in for mpirun, for workers that use transport.c. The launcher starts it as
 * `mpirun -n WORKERS ... covey keeper FOLDER`, and the words in between mean nothing here. */
#include "transport.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int word_count, char **words)
{
    pid_t keepers[MOST_WORKERS] = {0};
    int workers = (int)strtol(words[2], NULL, 10);
    char **keeper = words + word_count - 3;
    transport_open(workers);
    for (int rank = 0; rank < workers; rank++) {
        char number[16];
        snprintf(number, sizeof number, "%d", rank);
        setenv("OMPI_COMM_WORLD_RANK", number, 1);
        keepers[rank] = fork();
        if (keepers[rank] == 0) {
            execv(keeper[0], keeper);
            _exit(1);
        }
    }
    for (pid_t ended; (ended = wait(NULL)) > 0;)
        for (int rank = 0; rank < workers; rank++)
            if (keepers[rank] == ended)
                transport_note_end(rank);
    return 0;
}
