"""Exported models of each family in conda-forge's libtensorflow, which `make test-slow` installs."""

import json
import subprocess
import sys
from pathlib import Path

import lightgbm
import numpy as np
import pytest
import xgboost
from sklearn import ensemble, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from sparsefx.components import load_matrix, load_vocabulary
from sparsefx.pipeline import export_model, run
from tests.components.export.pipelines import table

LIBRARY = next(Path(__file__).parents[3].glob(".tools/libtensorflow/lib/libtensorflow.*"), None)
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not LIBRARY, reason="`make test-slow` installs libtensorflow"),
    pytest.mark.filterwarnings("ignore"),
]


def job(folder, rows):
    (graph,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
    signature = graph.signature_def["serving_default"]
    cells = rows.rename(columns={"the text": "the_text"}).fillna({"shop": ""})
    inputs = {port.name: (port.dtype, cells[name].tolist()) for name, port in signature.inputs.items()}
    return {
        "folder": str(folder),
        "inputs": inputs,
        "outputs": {k: x.name for k, x in signature.outputs.items()},
    }


def test_each_family_answers_without_python_tensorflow(tmp_path):
    rows, new = table(0, 300), table(1, 40, unseen=True)
    y = np.random.default_rng(0).integers(0, 3, len(rows))
    columns = make_column_transformer(
        (preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=9), ["zone"]),
        (preprocessing.TargetEncoder(), ["shop"]),
        (preprocessing.QuantileTransformer(n_quantiles=9, output_distribution="normal"), ["time"]),
        (
            make_pipeline(preprocessing.PowerTransformer(), preprocessing.PolynomialFeatures(), PCA(2)),
            ["gain"],
        ),
        (TfidfVectorizer(), "the text"),
        sparse_threshold=0,
    )
    plain = [
        ("bayes", GaussianNB()),
        ("discriminant", LinearDiscriminantAnalysis()),
        ("linear", LogisticRegression()),
    ]
    models = [
        ensemble.RandomForestClassifier(5, random_state=0),
        ensemble.HistGradientBoostingClassifier(max_iter=5, categorical_features=[0]),
        xgboost.XGBClassifier(n_estimators=5),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1),
        ensemble.StackingClassifier(plain, ensemble.GradientBoostingClassifier(n_estimators=5), cv=2),
        ensemble.VotingClassifier(
            [("near", KNeighborsClassifier(p=1)), ("svm", SVC(probability=True))], voting="soft"
        ),
        CalibratedClassifierCV(ensemble.BaggingClassifier(n_estimators=3), method="isotonic", cv=2),
        TransformedTargetRegressor(ensemble.AdaBoostRegressor(Ridge()), func=np.log1p, inverse_func=np.expm1),
    ]
    jobs, wanted = [], []
    for at, model in enumerate(models):
        export_model(pipeline := make_pipeline(columns, model).fit(rows, y), tmp_path / str(at))
        jobs.append(job(tmp_path / str(at), new))
        is_classifier = hasattr(model, "predict_proba")
        labels = pipeline.predict(new).astype(str).tolist() if is_classifier else None
        wanted.append(((pipeline.predict_proba if is_classifier else pipeline.predict)(new), labels))

    features = {"words": {"kind": "text", "column": "the text"}, "shop": {"kind": "category"}}
    train = load_matrix(
        out := run({"input": rows, "features": features, "label": "side"}, tmp_path / "out").out
    )
    export_model(model := xgboost.XGBClassifier().fit(train.X, train.y), tmp_path / "ours", features=train)
    jobs.append(job(tmp_path / "ours", rows))
    wanted.append(
        (model.predict_proba(train.X), [load_vocabulary(out, "side")[id] for id in model.predict(train.X)])
    )

    # With -S, the process finds no installed package.
    command = [sys.executable, "-S", "-I", Path(__file__).with_name("c_api.py"), LIBRARY]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    for found, (scores, labels) in zip(json.loads(done.stdout), wanted, strict=True):
        np.testing.assert_allclose(found["scores"], scores.reshape(-1), 0, 1e-5)
        assert found.get("label") == labels
