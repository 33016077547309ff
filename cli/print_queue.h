/* Standard output and standard error, for a launcher that must never wait for their readers. While
 * the queues are open, text goes into a queue, and a thread writes it out. */
#ifndef CV_CLI_PRINT_QUEUE_H
#define CV_CLI_PRINT_QUEUE_H

#include "base/base.h"

/* Makes sure that no file of ours takes the number of a standard stream that is closed. */
void reserve_standard_streams(void);
/* Whether both streams lead to one file, so that the order between them matters. */
bool streams_are_joined(void);

covey_status print_queues_open(void);
/* Writes directly if this process has not opened the queues. `fd` is 1 or 2. */
void print_queue_write(int fd, const void *data, size_t bytes);
/* The bytes that wait in the queue. */
size_t print_queue_backlog(int fd);
/* Whether the last text that went into the queue left its line unfinished. */
bool print_queue_is_mid_line(int fd);

/* Waits until the readers have taken everything, however long that takes. Once `stop_deadline`
 * gives a time other than 0, it waits only until then, and only for a reader that is reading; it
 * returns COVEY_STOPPED if it gives up. It fails if standard output could not be written. */
covey_status print_queues_drain(double (*stop_deadline)(void));

#endif
