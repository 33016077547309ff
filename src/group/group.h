/* What other folders need from a group beyond its public calls. */
#ifndef CV_GROUP_GROUP_H
#define CV_GROUP_GROUP_H

#include "group/cuda/link.h"
#include "group/internal.h"
#include "group/srun.h"

#endif
