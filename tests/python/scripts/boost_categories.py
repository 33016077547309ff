"""Trains on from a model with categories, and prints its error on a frame with other codes."""

import pandas

import covey.xgboost as xgboost


def matrix(towns):
    frame = pandas.DataFrame({"town": pandas.Categorical(20 * towns, categories=towns)})
    return xgboost.DMatrix(frame, frame["town"] == "Oslo", enable_categorical=True)


rows, params, history = matrix(["Bern", "Oslo", "Rome"]), {"objective": "binary:logistic"}, {}
earlier = xgboost.train(params, rows, 2)
watched = {"evals": [(matrix(["Oslo", "Rome"]), "valid")], "evals_result": history}
model = xgboost.train(
    {"eval_metric": "error"}, rows, 2, xgb_model=earlier, verbose_eval=False, **watched
)
print(model.num_boosted_rounds(), history["valid"]["error"][-1])
