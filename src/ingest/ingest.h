/* Users' tables as typed columns. docs/reference/data.md gives the rules.
 *
 * A frame gives the rows of any format as cells. Its columns are then given uses: as features by
 * fields.h, as labels by labels.h, and as anything else by values.h. */
#ifndef CV_INGEST_INGEST_H
#define CV_INGEST_INGEST_H

#include "ingest/fields.h"
#include "ingest/label_sets.h"
#include "ingest/labels.h"
#include "ingest/parquet.h"
#include "ingest/scan.h"
#include "ingest/values.h"

#endif
