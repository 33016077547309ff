/* What other folders need from a state beyond its public calls. */
#ifndef CV_ELASTIC_ELASTIC_H
#define CV_ELASTIC_ELASTIC_H

#include "elastic/component.h"
#include "elastic/events.h"
#include "elastic/state.h"

#endif
