/* What other folders need from the store beyond its public calls. */
#ifndef CV_CHECKPOINT_CHECKPOINT_H
#define CV_CHECKPOINT_CHECKPOINT_H

#include "checkpoint/folder.h"
#include "checkpoint/piece.h"
#include "checkpoint/store.h"

#endif
