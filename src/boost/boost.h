/* What the trainer and the Python package need from a booster beyond its public calls. */
#ifndef CV_BOOST_BOOST_H
#define CV_BOOST_BOOST_H

#include "boost/booster.h"
#include "boost/connection.h"
#include "boost/library.h"
#include "boost/live.h"
#include "boost/packed.h"

#endif
