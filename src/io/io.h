/* The formats in which Covey stores things. */
#ifndef CV_IO_IO_H
#define CV_IO_IO_H

#include "io/manifest.h"
#include "io/names.h"
#include "io/npy.h"
#include "io/number.h"
#include "io/python_state.h"
#include "io/safetensors.h"

#endif
