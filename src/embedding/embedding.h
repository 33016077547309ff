/* What other folders need from a table beyond its public calls. */
#ifndef CV_EMBEDDING_EMBEDDING_H
#define CV_EMBEDDING_EMBEDDING_H

#include "embedding/cuda/table.h"

#endif
