/* The command's trainers and their models. */
#ifndef CV_TRAIN_TRAIN_H
#define CV_TRAIN_TRAIN_H

#include "train/boost/model.h"
#include "train/boost/problem.h"
#include "train/boost/trainer.h"
#include "train/data/generate.h"
#include "train/data/read.h"
#include "train/data/rows.h"
#include "train/gnn/columns.h"
#include "train/gnn/fetcher.h"
#include "train/gnn/file.h"
#include "train/gnn/ranker.h"
#include "train/linear/descent.h"
#include "train/linear/model.h"
#include "train/linear/trainer.h"
#include "train/loop.h"

#include "train/gnn/plan.h"
#include "train/gnn/trainer.h"
#include "train/settings.h"

#endif
