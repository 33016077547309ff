/* Readers of users' text files. */
#ifndef CV_INGEST_INGEST_H
#define CV_INGEST_INGEST_H

#include "ingest/csv.h"
#include "ingest/layout.h"
#include "ingest/libsvm.h"
#include "ingest/lines.h"

#endif
