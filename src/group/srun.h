/* Tells whether this process is one of the tasks of a step of Slurm's. */
#ifndef CV_GROUP_SRUN_H
#define CV_GROUP_SRUN_H

/* How many copies of this program srun has started, or 0 if it is not one of several. */
long cv_srun_tasks(void);

#endif
