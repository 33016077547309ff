/* What other folders need from mixing beyond its public calls. */
#ifndef CV_MIX_MIX_H
#define CV_MIX_MIX_H

#include "mix/outer.h"

#endif
