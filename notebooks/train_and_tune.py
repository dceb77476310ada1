# Databricks notebook source
# MAGIC %md
# MAGIC # From a raw table to a tuned, saved and evaluated model
# MAGIC
# MAGIC Which taxi trips will take 40 minutes or more? Few do. This notebook trains a model on
# MAGIC resampled rows, without data leakage, and returns calibrated probabilities.
# MAGIC
# MAGIC Open it from a Git folder that holds sparkimb, or install the wheel on the cluster. On Unity
# MAGIC Catalog compute, set `model_dir` to a directory in a volume.

# COMMAND ----------

from databricks.sdk.runtime import dbutils, display, spark
from pyspark.ml import PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import sparkimb

dbutils.widgets.text("table", "samples.nyctaxi.trips")
dbutils.widgets.text("model_dir", "dbfs:/tmp/sparkimb")
dbutils.widgets.text("n_folds", "3")

# COMMAND ----------

# MAGIC %md
# MAGIC ## The label and the features
# MAGIC For a table of your own, only this cell changes.

# COMMAND ----------

raw_trips = spark.table(dbutils.widgets.get("table"))
trips = raw_trips.selectExpr(
    "trip_distance",
    "ln(1 + greatest(trip_distance, 0)) AS log_distance",
    "int(hour(tpep_pickup_datetime) BETWEEN 7 AND 19) AS is_daytime",
    "int(weekday(tpep_pickup_datetime) < 5) AS is_weekday",
    "int(timestampdiff(MINUTE, tpep_pickup_datetime, tpep_dropoff_datetime) >= 40) AS label",
).dropna()
feature_cols = [name for name in trips.columns if name != "label"]
display(trips.groupBy("label").count())

# COMMAND ----------

# MAGIC %md
# MAGIC ## Split before anything else
# MAGIC The test rows and every fold keep the class proportions of the table.

# COMMAND ----------

n_folds = int(dbutils.widgets.get("n_folds"))
train, test = sparkimb.stratified_split(trips, [0.75, 0.25])
folds = sparkimb.stratified_folds(train, n_folds=n_folds)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Tune the whole pipeline
# MAGIC The sampler sees only each fold's training rows. `PriorCorrection` corrects the resulting
# MAGIC prior shift. `Calibrator` and `ThresholdTuner` fit on rows that the pipeline holds out.

# COMMAND ----------

sampler = sparkimb.RandomUnderSampler()
pipeline = sparkimb.Pipeline(
    stages=[
        sampler,
        VectorAssembler(inputCols=feature_cols, outputCol="features"),
        LogisticRegression(maxIter=20),
        sparkimb.PriorCorrection(),
        sparkimb.Calibrator(),
        sparkimb.ThresholdTuner(metric="f2"),
    ]
)
ratios = [0.25, 1.0]  # Minority rows per majority row, after sampling.
tuned = CrossValidator(
    estimator=pipeline,
    estimatorParamMaps=ParamGridBuilder().addGrid(sampler.sampling_strategy, ratios).build(),
    evaluator=sparkimb.ImbalanceEvaluator(metric="average_precision"),
    numFolds=n_folds,
    foldCol="fold",
    parallelism=2,
).fit(folds)
for ratio, score in zip(ratios, tuned.avgMetrics, strict=True):
    print(f"sampling_strategy {ratio}: average precision {score:.3f}")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Save and load
# MAGIC The model has no sampler in it, so it scores exactly the rows that it is given.

# COMMAND ----------

path = f"{dbutils.widgets.get('model_dir')}/{tuned.bestModel.uid}"
tuned.bestModel.save(path)
model = PipelineModel.load(path)
print(f"Saved in {path}, with the threshold {model.stages[-1].threshold:.3f}")

# COMMAND ----------

# MAGIC %md
# MAGIC ## Evaluate once, on the test rows

# COMMAND ----------

scores = sparkimb.evaluate(model.transform(test))
print(scores)
display(sparkimb.plot_pr(scores).figure)
display(sparkimb.plot_reliability(scores).figure)
