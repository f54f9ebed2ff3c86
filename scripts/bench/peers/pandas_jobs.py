"""What the table commands do, with pandas and scikit-learn.

    python pandas_jobs.py JOB TABLE K MODEL [OUT]

TABLE has a column "label". JOB "apply" reads MODEL, "famd" has none, and the others write it.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def make_model(job, k):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if job == "lda":
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        return make_pipeline(LinearDiscriminantAnalysis(n_components=k))
    from sklearn.decomposition import PCA, TruncatedSVD

    if job == "svd":
        return make_pipeline(TruncatedSVD(k))
    return make_pipeline(StandardScaler(), PCA(k))


def fit_famd(table, k):
    """Return the explained ratios of sparse PCA with FAMD's weights; "city" is the category."""
    from scipy import sparse
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import OneHotEncoder, scale

    indicators = OneHotEncoder().fit_transform(table[["city"]])
    weighted = indicators.multiply(np.asarray(indicators.mean(axis=0)) ** -0.5)
    matrix = sparse.hstack([scale(table.drop(columns="city")), weighted], format="csr")
    return PCA(k, svd_solver="arpack").fit(matrix).explained_variance_ratio_.tolist()


def run_job(job, path, k, model_path=None, output=None):
    table = pd.read_csv(path)
    if job == "famd":
        return fit_famd(table, int(k))
    label, ratios = table.pop("label"), []
    if job == "correlation":
        result = table.loc[:, ~np.triu(table.corr().abs() > 0.9, 1).any(axis=0)]
    elif job == "apply":
        result = pd.DataFrame(pickle.loads(Path(model_path).read_bytes()).transform(table))
    else:
        model = make_model(job, int(k))
        result = pd.DataFrame(model.fit_transform(table, label))
        ratios = model[-1].explained_variance_ratio_.tolist()
        Path(model_path).write_bytes(pickle.dumps(model))
    if output:
        result.assign(label=label).to_csv(output, index=False)
    return ratios


if __name__ == "__main__":
    print(json.dumps({"explained_variance_ratio": run_job(*sys.argv[1:])}))
