/* What every other folder builds on. It also brings inttypes.h, stdio.h, stdlib.h and string.h. */
#ifndef CV_BASE_BASE_H
#define CV_BASE_BASE_H

#include "base/bf16.h"
#include "base/clock.h"
#include "base/cpu.h"
#include "base/error.h"
#include "base/fence.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/idmap.h"
#include "base/memory.h"
#include "base/plugin.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/scratch.h"
#include "base/search.h"

#endif
